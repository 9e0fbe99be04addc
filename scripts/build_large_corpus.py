"""Build a corpus of the paper's size from a small one, to measure time and memory at that scale.

    python scripts/build_large_corpus.py cnndm/train.csv.gz large.csv --articles 290000

Articles are real ones joined to the wanted length. Repeating them alone would keep the word list small,
so rare words are swapped for invented ones at the rate of Heaps' law, fitted to the small corpus.
"""

import argparse
import csv
import math
import random
import string
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from pgn_fairseq.data.tables.reading import read_texts
from pgn_fairseq.files import atomic_file


def heaps_exponent(articles: list[list[str]]) -> float:
    """The b of `different words = k * words ** b`, from the first quarter of the articles and from all."""
    quarter, whole = (list(chain.from_iterable(part)) for part in (articles[: len(articles) // 4], articles))
    return math.log(len(set(whole)) / len(set(quarter))) / math.log(len(whole) / len(quarter))


def grow(
    articles: list[list[str]], summaries: list[str], count: int, length: int
) -> Iterator[tuple[str, str]]:
    rng = random.Random(1)
    frequency = Counter(chain.from_iterable(articles))
    real_words, exponent = frequency.total(), heaps_exponent(articles)
    rarest_first = [sorted(range(len(words)), key=lambda at: frequency[words[at]])[:20] for words in articles]
    invented: list[str] = []
    for number in range(1, count + 1):
        first = rng.randrange(len(articles))
        words, summary = list(articles[first]), summaries[first]
        due = int(len(frequency) * ((number * length / real_words) ** exponent - 1)) - len(invented)
        for rank, at in enumerate(rarest_first[first][: 2 * max(0, due)]):
            # As many again are met before, so that the new words are not all found in one pair only.
            if rank < due:
                invented.append("".join(rng.choices(string.ascii_lowercase, k=rng.randint(6, 10))))
            word = invented[-1] if rank < due else rng.choice(invented)
            summary = summary.replace(f" {words[at]} ", f" {word} ")
            words[at] = word
        while len(words) < length:
            words += rng.choice(articles)
        yield " ".join(words[:length]), summary


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("small", type=Path, help="a table with the columns article and highlights")
    parser.add_argument("large", type=Path, help="the CSV file to write")
    parser.add_argument("--articles", type=int, default=290_000)
    parser.add_argument("--words", type=int, default=800, help="in each article")
    args = parser.parse_args()
    articles = [text.split() for text in read_texts(args.small, "article")]
    summaries = list(read_texts(args.small, "highlights"))
    with atomic_file(args.large) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["article", "highlights"])
        writer.writerows(grow(articles, summaries, args.articles, args.words))


if __name__ == "__main__":
    main()
