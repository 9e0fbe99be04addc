#!/usr/bin/env bash
# The run of See et al. 2017. The folder is their `chunked` one, with train_*.bin, val_*.bin and test_*.bin.
# They train for 230,000 updates, and then for 3,000 with coverage. UPDATES=n and TEST=val make a trial of it.
source "$(dirname "$0")/recipe.sh"
updates=${UPDATES:-233000}

pgn prepare --train "$corpus"/train_*.bin --valid "$corpus"/val_*.bin --test "$corpus/${TEST:-test}"_*.bin \
    --tokenizer space --out "$out/data"
fairseq-train "$out/data" --user-dir pgn_fairseq --arch pgn_gru_paper --save-dir "$out/model" \
    --max-update "$updates" --coverage-start-update $((updates * 230 / 233)) --keep-last-epochs 2
decode model "$out/data/test.source.txt" --beam 4 --min-len 35 --max-len-b 120 --no-repeat-ngram-size 0 \
    --end-margin 0 --coverage-penalty 0 | pgn score - --reference "$out/data/test.target.txt"
