#!/usr/bin/env bash
# A user's turn, made to stand alone. The folder holds {train,valid,test}.jsonl.gz, with the fields history,
# utterance and target.
source "$(dirname "$0")/recipe.sh"

train_exact jsonl.gz --source-field history --source-field utterance
data=$out/run/data
pgn generate "$out/run/model" --input "$data/test.source.txt" --output "$out/test.txt"
pgn score "$out/test.txt" --reference "$data/test.target.txt"
echo "But for case and spacing, as in the published figure:"
pgn score <(tr -d ' ' <"$out/test.txt") --reference <(tr -d ' ' <"$data/test.target.txt") --lowercase | grep exact
