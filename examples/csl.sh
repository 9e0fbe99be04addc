#!/usr/bin/env bash
# Titles of Chinese papers. The folder holds {train,valid,test}.tsv.gz.
source "$(dirname "$0")/recipe.sh"

prepare tsv.gz
train model --max-epoch 6
decode model "$corpus/test.tsv.gz" | pgn score - --reference "$corpus/test.tsv.gz"
