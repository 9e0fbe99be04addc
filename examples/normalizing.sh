#!/usr/bin/env bash
# Tweets in standard spelling. The folder holds {train,valid,test}.jsonl.gz.
source "$(dirname "$0")/recipe.sh"

train_exact jsonl.gz
test=$corpus/test.jsonl.gz
pgn generate "$out/run/model" --input "$test" | pgn score - --reference "$test" --source "$test"
