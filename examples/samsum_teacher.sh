#!/usr/bin/env bash
# Summaries of dialogues, learnt from no human summary: flan-t5-base writes the targets of 6,000 dialogues, and
# validation is held out of those. Its makers tuned that teacher on SAMSum, so the score is higher
# than other jobs can expect.
# The folder holds {train,test}.json.gz. Needs `pip install transformers ctranslate2`.
source "$(dirname "$0")/recipe.sh"

# Keeping freed memory saves a fifth of the teacher's time with glibc.
MALLOC_MMAP_THRESHOLD_=2000000000 MALLOC_TRIM_THRESHOLD_=4000000000 \
    python "$(dirname "$0")/write_targets.py" "$corpus/train.json.gz" --source-field dialogue --limit 6000 \
    --prompt "Summarize: {text}" --output "$out/pairs.jsonl"
pgn prepare --train "$out/pairs.jsonl" --out "$out/data"
train model --max-epoch 8 --pretrained-encoder sentence-transformers/all-MiniLM-L6-v2
decode model "$corpus/test.json.gz" | pgn score - --reference "$corpus/test.json.gz" --source "$corpus/test.json.gz"
