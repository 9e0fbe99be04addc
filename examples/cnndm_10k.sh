#!/usr/bin/env bash
# News summaries from 10,000 articles. The folder holds {train,valid,test}.csv.gz.
# The word vectors need the `hf` extra.
source "$(dirname "$0")/recipe.sh"

prepare csv.gz
train model --max-epoch 3 $(tuned --truncate-source-at 200 --word-vectors sentence-transformers/all-MiniLM-L6-v2)
decode model "$corpus/test.csv.gz" $(tuned --truncate-source-at 140 --copy-bias 1) |
    pgn score - --reference "$corpus/test.csv.gz" --source "$corpus/test.csv.gz"
