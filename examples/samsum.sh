#!/usr/bin/env bash
# Summaries of dialogues. The folder holds {train,valid,test}.json.gz. The encoder needs the `hf` extra.
source "$(dirname "$0")/recipe.sh"

prepare json.gz
train model --max-epoch 4 $(encoder)
tune model
decode model "$corpus/test.json.gz" | pgn score - --reference "$corpus/test.json.gz" --source "$corpus/test.json.gz"
