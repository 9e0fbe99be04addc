"""A small corpus of office notes and their summaries, full of names that occur only once.

    python examples/demo_corpus.py FOLDER    # writes train, valid and test as .src and .tgt

Each note announces one event among remarks about other people, so a model must find the right names
as well as copy them.
"""

import argparse
import random
from pathlib import Path

SPLIT_SIZES = {"train": 8000, "valid": 200, "test": 200}

ONSETS = [*"bdfghjklmnprstvwz", "br", "dr", "kl", "sh", "th"]
VOWELS = [*"aaeeiioouéö", "ai", "ei", "ou"]
CODAS = ["", "", "", "l", "m", "n", "r", "s", "th", "x"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
GOODS = ["chairs", "lamps", "printers", "desks", "cables", "notebooks", "monitors", "kettles"]

# Ways to announce an event, and its summary.
EVENTS = [
    (
        [
            "{person} has agreed to see {other} on {day}, at our office in {place}.",
            "On {day}, {other} gets a visit from {person} in {place}.",
            "A room in {place} is booked for {day}, where {person} is to sit down with {other}.",
        ],
        "{person} meets {other} in {place} on {day}.",
    ),
    (
        [
            "{company} has sent us an order for {number} {goods}, to be delivered to {place}.",
            "We are to ship {number} {goods} to {place}, because {company} asked for them.",
            "The {place} branch of {company} needs {goods}, {number} in all.",
        ],
        "{company} orders {number} {goods} for {place}.",
    ),
    (
        [
            "After many years with {company}, {person} is moving on to {rival}.",
            "{rival} has hired {person} away from {company}.",
            "We hear that {person}, until now at {company}, has signed with {rival}.",
        ],
        "{person} leaves {company} for {rival}.",
    ),
    (
        [
            "Flight {code} to {place} was called off, so {person} cannot come before {day}.",
            "{person} will only reach {place} on {day}, as there was no seat on flight {code}.",
        ],
        "{person} misses flight {code} and arrives in {place} on {day}.",
    ),
    (
        [
            "{person} reminds us that invoice {code} from {company}, for {number} euros, is still open.",
            "We have not yet paid {company} the {number} euros of invoice {code}, says {person}.",
        ],
        "We owe {company} {number} euros for invoice {code}.",
    ),
]
REMARKS = [
    "Thanks to {person} for the cake.",
    "The weather in {place} was fine last {day}.",
    "{person} sends greetings from {place}.",
    "There is no news from {company}.",
    "The coffee machine is working again.",
    "{person} and {other} liked the new {goods}.",
    "Room {code} has been painted.",
    "Please remember to water the plants.",
]


def make_pairs(count: int, seed: int) -> list[tuple[str, str]]:
    """`count` pairs of a note and its summary. The same seed gives the same pairs."""
    rng = random.Random(seed)
    return [_make_pair(rng) for _ in range(count)]


def write_corpus(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seed, (split, count) in enumerate(SPLIT_SIZES.items()):
        for side, texts in zip(("src", "tgt"), zip(*make_pairs(count, seed), strict=True), strict=True):
            (folder / f"{split}.{side}").write_text("".join(f"{text}\n" for text in texts), encoding="utf-8")


def _make_pair(rng: random.Random) -> tuple[str, str]:
    announcements, summary = rng.choice(EVENTS)
    facts = _make_facts(rng)
    sentences = [remark.format(**_make_facts(rng)) for remark in rng.sample(REMARKS, rng.randint(1, 3))]
    sentences.insert(rng.randint(0, len(sentences)), rng.choice(announcements).format(**facts))
    return " ".join(sentences), summary.format(**facts)


def _make_facts(rng: random.Random) -> dict[str, str]:
    return {
        "person": _make_name(rng, rng.randint(1, 2)),
        "other": _make_name(rng, rng.randint(1, 2)),
        "company": _make_name(rng, 1),
        "rival": _make_name(rng, 1),
        "place": _make_name(rng, 1),
        "day": rng.choice(DAYS),
        "goods": rng.choice(GOODS),
        "number": str(rng.randint(10, 99_999)),
        "code": "".join(rng.choices("ABCDEFGHJKLMNPQRSTUVWXYZ", k=2)) + str(rng.randint(100, 9999)),
    }


def _make_name(rng: random.Random, words: int) -> str:
    def word() -> str:
        syllables = (rng.choice(ONSETS) + rng.choice(VOWELS) for _ in range(3))
        return ("".join(syllables) + rng.choice(CODAS)).capitalize()

    return " ".join(word() for _ in range(words))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    write_corpus(parser.parse_args().folder)
