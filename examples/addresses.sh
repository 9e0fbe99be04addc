#!/usr/bin/env bash
# Addresses to JSON. The folder holds {train,valid,test}.jsonl.gz. The encoder needs the `hf` extra.
source "$(dirname "$0")/recipe.sh"

train_exact jsonl.gz
pgn generate "$out/run/model" --input "$corpus/test.jsonl.gz" | pgn score - --reference "$corpus/test.jsonl.gz"
