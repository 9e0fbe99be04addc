"""The usual peer for text to JSON: a fine-tuned encoder that tags each word and classifies the text.

    python scripts/tagger_peer.py train.jsonl valid.jsonl test.jsonl

A value that stands in its source becomes tags, as in JointBERT (Chen et al. 2019). All other values together
are the text's class. The epoch is chosen on validation data. Prints its exact match on test, and the time.
"""

import argparse
import copy
import json
import random
import time
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModel, AutoTokenizer

from pgn_fairseq.data.tables.reading import read_references, read_texts
from pgn_fairseq.model.kernels.products import has_bf16
from pgn_fairseq.scoring.exact import is_exact

OUTSIDE = "O"
BATCH_SIZE = 16


class Example(NamedTuple):
    words: list[str]
    tags: list[str]
    label: str  # The values that the source does not hold, as JSON.
    target: str


def read(path: str) -> list[Example]:
    pairs = zip(read_texts(path), read_references(path), strict=True)
    return [tagged(source.split(), references[0]) for source, references in pairs]


def tagged(words: list[str], target: str) -> Example:
    tags, others = [OUTSIDE] * len(words), {}
    for key, values in json.loads(target).items():
        for value in values if isinstance(values, list) else [values]:
            span = str(value).split()
            starts = [
                start
                for start in range(len(words))
                if words[start : start + len(span)] == span
                and set(tags[start : start + len(span)]) == {OUTSIDE}
            ]
            if starts:
                tags[starts[0] : starts[0] + len(span)] = [f"B {key}"] + [f"I {key}"] * (len(span) - 1)
            else:
                others[key] = values
    return Example(words, tags, json.dumps(others), target)


def as_json(words: list[str], tags: list[str], label: str) -> str:
    values: dict[str, list[str]] = {}
    before = ""
    for word, tag in zip(words, tags, strict=True):
        mark, _, key = tag.partition(" ")
        if mark == "I" and key == before:
            values[key][-1] += f" {word}"
        elif key:
            values.setdefault(key, []).append(word)
        before = key
    return json.dumps(
        json.loads(label) | {key: found if found[1:] else found[0] for key, found in values.items()}
    )


class Tagger(nn.Module):
    def __init__(self, name: str, train: list[Example]) -> None:
        super().__init__()
        self.tokenizer, self.encoder = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name)
        self.tags = sorted({tag for example in train for tag in example.tags})
        self.labels = sorted({example.label for example in train})
        self.tagging = nn.Linear(self.encoder.config.hidden_size, len(self.tags))
        self.classifying = nn.Linear(self.encoder.config.hidden_size, len(self.labels))

    def forward(self, batch: list[Example]) -> tuple[Tensor, Tensor]:
        """The logits of all the batch's words in one row, each from its first subword, and of its texts."""
        words = [example.words for example in batch]
        inputs: Any = self.tokenizer(words, is_split_into_words=True, padding=True, return_tensors="pt")
        with torch.autocast("cpu", torch.bfloat16, enabled=has_bf16()):
            states = self.encoder(**inputs).last_hidden_state
        states = F.dropout(states.float(), 0.1, self.training)
        rows = [row for row, text in enumerate(words) for _ in text]
        firsts = [inputs.word_ids(row).index(n) for row, text in enumerate(words) for n in range(len(text))]
        return self.tagging(states[rows, firsts]), self.classifying(states[:, 0])

    def loss(self, batch: list[Example]) -> Tensor:
        of_words, of_texts = self(batch)
        tags = torch.tensor([self.tags.index(tag) for example in batch for tag in example.tags])
        labels = torch.tensor([self.labels.index(example.label) for example in batch])
        return F.cross_entropy(of_words, tags) + F.cross_entropy(of_texts, labels)

    @torch.no_grad()
    def exact_match(self, examples: list[Example]) -> float:
        self.eval()
        right = 0
        for batch in batches(examples):
            of_words, of_texts = self(batch)
            tags = (self.tags[index] for index in of_words.argmax(1).tolist())
            for example, label in zip(batch, of_texts.argmax(1).tolist(), strict=True):
                output = as_json(example.words, [next(tags) for _ in example.words], self.labels[label])
                right += is_exact(output, [example.target])
        return 100 * right / len(examples)


def batches(examples: list[Example]) -> list[list[Example]]:
    ordered = sorted(random.sample(examples, len(examples)), key=lambda example: len(example.words))
    groups = [ordered[first : first + BATCH_SIZE] for first in range(0, len(ordered), BATCH_SIZE)]
    return random.sample(groups, len(groups))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("splits", nargs=3, metavar="TABLE")
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--epochs", type=int, default=20)
    args = parser.parse_args()
    random.seed(1)
    torch.manual_seed(1)
    train, valid, test = map(read, args.splits)
    tagger, start = Tagger(args.encoder, train), time.perf_counter()
    tagger.encoder.get_input_embeddings().requires_grad_(False)
    heads = [*tagger.tagging.parameters(), *tagger.classifying.parameters()]
    optimizer = torch.optim.AdamW([{"params": tagger.encoder.parameters()}, {"params": heads}], fused=True)
    updates = args.epochs * len(batches(train))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, [2e-4, 3e-3], updates, pct_start=0.1)
    best, best_weights = -1.0, tagger.state_dict()
    for epoch in range(1, args.epochs + 1):
        tagger.train()
        for batch in batches(train):
            optimizer.zero_grad()
            tagger.loss(batch).backward()
            nn.utils.clip_grad_norm_(tagger.parameters(), 1.0)
            optimizer.step()
            schedule.step()
        print(f"epoch {epoch}: {(score := tagger.exact_match(valid)):.1f} on validation", flush=True)
        if score > best:
            best, best_weights = score, copy.deepcopy(tagger.state_dict())
    minutes = (time.perf_counter() - start) / 60
    tagger.load_state_dict(best_weights)
    print(f"exact match {tagger.exact_match(test):.1f} on test, after {minutes:.1f} minutes of training")


if __name__ == "__main__":
    main()
