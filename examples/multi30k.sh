#!/usr/bin/env bash
# German to English. The folder holds {train,valid,test}.{de,en}.gz.
source "$(dirname "$0")/recipe.sh"

pgn prepare --train "$corpus"/train.{de,en}.gz --valid "$corpus"/valid.{de,en}.gz --test "$corpus"/test.{de,en}.gz \
    --out "$out/data"
train model --max-epoch 5
tune model
decode model "$corpus/test.de.gz" | pgn score - --reference "$corpus/test.en.gz" --lowercase
