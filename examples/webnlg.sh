#!/usr/bin/env bash
# Facts to text. The folder holds {train,valid,test_seen,test_unseen}.jsonl.gz.
# The word vectors need the `hf` extra.
source "$(dirname "$0")/recipe.sh"

pgn prepare --train "$corpus/train.jsonl.gz" --valid "$corpus/valid.jsonl.gz" --out "$out/data"
train model --max-epoch 4 \
    $(tuned --embed-dim 192 --hidden-dim 192 --lr 0.003 --word-vectors sentence-transformers/all-MiniLM-L6-v2)
for test in "$corpus"/test_{seen,unseen}.jsonl.gz; do
    echo "$test:"
    decode model "$test" $(tuned --beam 10 --coverage-penalty 0.02) |
        pgn score - --reference "$test" --reference-field references
done
