"""One source as a model sees it: how much of it is read, and the words that its ids stand for."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from pgn_fairseq.errors import PgnError
from pgn_fairseq.limits import MAX_SOURCE_TOKENS
from pgn_fairseq.text.case import UNCASED
from pgn_fairseq.text.lines import is_separator
from pgn_fairseq.text.literals import KIND_IDS
from pgn_fairseq.text.symbols import EOS, UNK
from pgn_fairseq.text.tokenizers import Tokenizer
from pgn_fairseq.text.vocabulary import Vocabulary


class Source:
    """A word outside the vocabulary gets the id V + k, where k is its first position. `</s>` comes last."""

    def __init__(self, tokens: Sequence[str], vocabulary: Vocabulary) -> None:
        self.tokens, self.vocabulary = tokens, vocabulary
        self.readings = list(map(vocabulary.read, tokens))
        self.words = [word for word, _, _ in self.readings]
        self._first_places: dict[str, int] = {}
        # For each position, `first` holds the first position that has the same word.
        self.first = [*(self._first_places.setdefault(w, k) for k, w in enumerate(self.words)), len(tokens)]
        known, size = vocabulary.ids, len(vocabulary.words)
        self.ext_ids = [known.get(word, size + k) for word, k in zip(self.words, self.first, strict=False)]
        self.ext_ids.append(EOS)
        self.cases = [*(case for _, case, _ in self.readings), UNCASED]
        self.kinds = [*(KIND_IDS[kind] for _, _, kind in self.readings), KIND_IDS[None]]

    @cached_property
    def pieces(self) -> list[str]:
        """The text of each token, in its normalized form."""
        return self.vocabulary.tokenizer.normalized_pieces(self.tokens)

    @cached_property
    def text(self) -> str:
        return "".join(self.pieces)

    def ext_id(self, word: str) -> int:
        """The word's extended id, or that of `<unk>` if neither the vocabulary nor this source holds it."""
        if word in self.vocabulary.ids:
            return self.vocabulary.ids[word]
        return len(self.vocabulary.words) + self._first_places[word] if word in self._first_places else UNK

    def word(self, ext_id: int) -> str:
        known = self.vocabulary.words
        return known[ext_id] if ext_id < len(known) else self.words[ext_id - len(known)]


def check_length(length: int, truncate_at: int, name: str) -> None:
    """Refuse a source that stays over the limit. `truncate_at` 0 cuts nothing."""
    if min(length, truncate_at or length) > MAX_SOURCE_TOKENS:
        raise PgnError(
            f"{name} has {length:,} tokens, and the limit is {MAX_SOURCE_TOKENS:,}. "
            "Split it, or read only a part with --truncate-source-at."
        )


def kept_places(length: int, truncate_at: int, side: str, separators: Sequence[int] = ()) -> list[int]:
    """The positions of the tokens that are read. The longest fields are cut first, at their `side`."""
    if len(separators) >= truncate_at:
        separators = ()
    fields = [range(start + 1, stop) for start, stop in pairwise([-1, *separators, length])]
    kept = list(separators)
    room = truncate_at - len(separators)
    for done, field in enumerate(sorted(fields, key=len)):
        share = min(len(field), room // (len(fields) - done))
        kept += field[:share] if side == "end" else field[len(field) - share :]
        room -= share
    return sorted(kept)


def truncated(tokens: list[str], truncate_at: int, side: str, tokenizer: Tokenizer) -> list[str]:
    if not 0 < truncate_at < len(tokens):
        return tokens
    has_fields = bool(tokenizer.options.source_fields)
    separators = [place for place, token in enumerate(tokens) if has_fields and is_separator(token)]
    return [tokens[place] for place in kept_places(len(tokens), truncate_at, side, separators)]
