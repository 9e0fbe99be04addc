#!/usr/bin/env bash
# Facts to text. The folder holds {train,valid,tune_seen,tune_unseen,test_seen,test_unseen}.jsonl.gz.
source "$(dirname "$0")/recipe.sh"

pgn prepare --train "$corpus/train.jsonl.gz" --valid "$corpus/valid.jsonl.gz" --out "$out/data"
train model --max-epoch 8
# The test sets have new topics, so the search and the confidence are fitted to texts that have them too.
pgn prepare --train "$corpus/train.jsonl.gz" --valid "$corpus"/tune_{seen,unseen}.jsonl.gz --out "$out/topics"
tune model topics
for test in "$corpus"/test_{seen,unseen}.jsonl.gz; do
    echo "$test:"
    decode model "$test" | pgn score - --reference "$test" --reference-field references
done
