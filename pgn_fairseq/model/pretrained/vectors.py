"""Pretrained word vectors, from a GloVe or fastText text file or from a Hugging Face encoder."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pgn_fairseq.errors import PgnError
from pgn_fairseq.model.pretrained.huggingface import load_encoder

Vector = NDArray[np.float32]

_FASTTEXT_HEADER = re.compile(r"\d+ (\d+)")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*")
_FILE_SUFFIXES = (".txt", ".vec", ".gz", ".zip", ".bin")
_FORMAT = (
    "Give GloVe or fastText vectors as text (.txt or .vec, maybe gzipped): a word and its numbers a line."
)


def load_vectors(source: str, words: Sequence[str]) -> tuple[Vector, NDArray[np.bool_]]:
    """A vector (len(words), dim) for each word, and which words were found. The others get zeros.

    `source` is a text file, or a Hugging Face encoder's folder or name.
    """
    path = Path(source)
    if path.is_dir():
        vectors = _from_encoder(source, words)
    elif path.exists():
        vectors = _from_file(path, words)
    elif _HUB_NAME.fullmatch(source) and path.suffix not in _FILE_SUFFIXES:
        vectors = _from_encoder(source, words)
    else:
        raise PgnError(f"{source}: no such file or folder. {_FORMAT}")
    if not vectors:
        raise PgnError(f"{source} has a vector for none of the {len(words)} words. Is it for this language?")
    missing = np.zeros_like(next(iter(vectors.values())))
    has_vector = np.array([word in vectors for word in words])
    return np.stack([vectors.get(word, missing) for word in words]), has_vector


def _from_file(path: Path, words: Sequence[str]) -> dict[str, Vector]:
    """Each word's own vector, or else that of its lower-case form."""
    wanted = {*words, *(word.lower() for word in words)}
    listed: dict[str, Vector] = {}
    opener = gzip.open if path.suffix == ".gz" else open
    try:
        # Published files hold a few words cut inside a character. Escaped, they match no word of ours.
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape", newline="\n") as lines:
            for place, word, numbers in _entries(path, lines):
                if word in wanted and word not in listed:
                    listed[word] = _parse_vector(place, numbers)
    except (OSError, EOFError, zlib.error) as error:
        raise PgnError(f"{path} cannot be read: {error}. Download or copy it again.") from error
    forms = {word: word if word in listed else word.lower() for word in words}
    return {word: listed[form] for word, form in forms.items() if form in listed}


def _entries(path: Path, lines: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """The place, the word and the unparsed numbers of each line. Most of a large file is never parsed."""
    dim = 0
    for line_number, raw_line in enumerate(lines, 1):
        line = raw_line.rstrip(" \r\n")
        if not line:
            continue
        if line_number == 1 and (header := _FASTTEXT_HEADER.fullmatch(line)):
            dim = int(header[1])
            continue
        place = f"{path}, line {line_number}"
        word, _, numbers = line.partition(" ")
        count = line.count(" ")
        dim = dim or len(_parse_vector(place, numbers))
        if count == dim:
            yield place, word, numbers
        # A longer line is skipped if its word has spaces, as GloVe's ". . ." has, and else is an error.
        elif count < dim or _NUMBER.fullmatch(numbers.partition(" ")[0]):
            raise PgnError(f"{place}: {count} numbers where the vectors have {dim}. {_FORMAT}")
    if not dim:
        raise PgnError(f"{path} is empty. {_FORMAT}")


def _parse_vector(place: str, numbers: str) -> Vector:
    try:
        vector = np.array(numbers.split(" "), dtype=np.float32)
    except ValueError:
        raise PgnError(f"{place}: the word is not followed by numbers alone. {_FORMAT}") from None
    if not np.isfinite(vector).all():
        raise PgnError(f"{place}: the vector is not finite. Delete this line.")
    return vector


def _from_encoder(name: str, words: Sequence[str]) -> dict[str, Vector]:
    """The mean input embedding of each word's pieces, which takes no forward pass."""
    model, tokenizer = load_encoder(name)
    table = model.get_input_embeddings().get_parameter("weight").detach().float().numpy()
    # The space gives byte-level tokenizers the form that a word has inside a sentence.
    pieces = tokenizer([f" {word}" for word in words], add_special_tokens=False).input_ids
    return {
        word: table[ids].mean(axis=0)
        for word, ids in zip(words, pieces, strict=True)
        if ids and tokenizer.unk_token_id not in ids
    }
