#!/usr/bin/env bash
# Summaries of dialogues. The folder holds {train,valid,test}.json.gz. The word vectors need the `hf` extra.
source "$(dirname "$0")/recipe.sh"

prepare json.gz
train model --max-epoch 3 $(tuned --word-vectors sentence-transformers/all-MiniLM-L6-v2)
decode model "$corpus/test.json.gz" | pgn score - --reference "$corpus/test.json.gz" --source "$corpus/test.json.gz"
