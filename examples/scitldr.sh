#!/usr/bin/env bash
# One-line summaries of papers, from 2,000 pairs. The folder holds {train,valid,test}.jsonl.gz.
source "$(dirname "$0")/recipe.sh"

prepare jsonl.gz
train model --max-epoch 5 $(encoder)
tune model
decode model "$corpus/test.jsonl.gz" | pgn score - --reference "$corpus/test.jsonl.gz" --source "$corpus/test.jsonl.gz"
