#!/usr/bin/env bash
# Titles of Chinese papers, with and without copying. The folder holds {train,valid,test}.tsv.gz.
# No flag is tuned.
source "$(dirname "$0")/recipe.sh"

prepare tsv.gz
train model --max-epoch 8
train no-copy --max-epoch 8 --no-copy
for run in model no-copy; do
    echo "$run:"
    decode $run "$corpus/test.tsv.gz" | pgn score - --reference "$corpus/test.tsv.gz"
done
