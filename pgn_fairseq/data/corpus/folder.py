"""Reading a folder that `pgn prepare` or fairseq-preprocess wrote."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pgn_fairseq.data.corpus import HeldTexts, Split
from pgn_fairseq.data.corpus.files import PAIR_COUNTS, PREPARED, Ids, IndexedTexts, Texts, read_dictionary
from pgn_fairseq.data.tables.formats.text import references_from_line
from pgn_fairseq.data.tables.streams import read_lines
from pgn_fairseq.errors import PgnError
from pgn_fairseq.manifest import Manifest
from pgn_fairseq.text.lines import from_line
from pgn_fairseq.text.symbols import EOS, LINE_BREAK, SPECIAL_WORDS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings
from pgn_fairseq.text.tokenizers.space import SpaceTokenizer, escape

# This matches train.de-en.de.idx, or train.de-en.de in the raw layout. A language may hold a hyphen (zh-CN).
_SPLIT_FILE = re.compile(
    r"(?P<split>[^.].*?)\.(?P<pair>[^.]+-[^.]+)\.(?P<lang>[^.]+)(?P<suffix>\.idx|\.bin)?"
)


class Example(NamedTuple):
    source: str
    references: list[str]  # Empty if the split has no targets. Only the first is stored as ids.


def _raw_texts(path: Path, ids: dict[str, int]) -> Texts:
    """A text file of `--dataset-impl raw`, held as ids. New words are added to `ids`."""
    texts = map(SpaceTokenizer().encode, map(from_line, read_lines(path)))
    return HeldTexts([[*(ids.setdefault(token, len(ids)) for token in tokens), EOS] for tokens in texts])


def count_pairs(split: Split, num_words: int) -> Ids:
    """In how many pairs each word occurs, on either side. Pairs with an empty side are left out."""
    counts = np.zeros(num_words, np.int64)
    if split.target is not None:
        for index in np.flatnonzero((split.source.sizes > 1) & (split.target.sizes > 1)).tolist():
            # NumPy's `+=` adds only once for a repeated index, so a pair counts once for each word.
            counts[np.concatenate([split.source[index], split.target[index]])] += 1
    counts[: len(SPECIAL_WORDS)] = 0
    return counts


class PreparedFolder:
    """A folder's splits as ids into `words`, which serves both sides and starts with the control symbols."""

    def __init__(
        self,
        path: str | Path,
        source_lang: str | None = None,
        target_lang: str | None = None,
        trained_direction: tuple[str | None, str | None] = (None, None),
    ) -> None:
        """If no language is given, a model's `trained_direction` is used, provided the folder has it."""
        self.path = Path(path)
        if not self.path.is_dir():
            raise PgnError(f"{path} is not a folder. Make one from your texts with `pgn prepare`.")
        self._manifest = self._read_manifest()
        self.tokenizer_settings: dict[str, Any] = (
            self._manifest.details["tokenizer"] if self._manifest else SpaceTokenizer().settings()
        )
        names = {file.name for file in self.path.iterdir()}
        if self._manifest:
            names.update(self._manifest.files)
        files = [match for name in sorted(names) if (match := _SPLIT_FILE.fullmatch(name))]
        self.source_lang, self.target_lang = self._languages(
            files, source_lang, target_lang, trained_direction
        )
        # fairseq reads files named for either direction; those named for this one come last and win.
        self._files = {
            (file["split"], file["lang"]): file
            for pair in (f"{self.target_lang}-{self.source_lang}", f"{self.source_lang}-{self.target_lang}")
            for file in files
            if file["pair"] == pair and file["lang"] in (self.source_lang, self.target_lang)
        }
        self._new_ids: dict[str, Ids] = {}
        self._raw: dict[tuple[str, str], Texts] = {}
        self.words, self.counts = self._pgn_words() if self._manifest else self._fairseq_words()

    def has_split(self, name: str) -> bool:
        return (name, self.source_lang) in self._files

    def split(self, name: str) -> Split:
        if not self.has_split(name):
            available = (
                ", ".join(sorted({split for split, _ in self._files if self.has_split(split)})) or "none"
            )
            raise PgnError(
                f'{self.path} has no split "{name}"; its splits are {available}. '
                "Choose one of those, or prepare the data again with that split."
            )
        source = self._texts(name, self.source_lang)
        target = self._texts(name, self.target_lang) if (name, self.target_lang) in self._files else None
        if target is not None and len(source) != len(target):
            raise PREPARED.damaged(
                self.path, f"{name} has {len(source):,} sources and {len(target):,} targets"
            )
        return Split(source, target)

    def examples(self, split: str) -> list[Example]:
        """Return the split's examples in order: the original texts if stored, or else the decoded ids."""
        sources, targets = self.split(split)
        if (
            not self._manifest
            or f"{split}.source.txt" not in self._manifest.files
            or self.source_lang != "src"
        ):
            if not targets:
                return [Example(source, []) for source in self._decoded(sources)]
            references = [[text] for text in self._decoded(targets)]
            return list(map(Example, self._decoded(sources), references))
        lines = [read_lines(self._verified(f"{split}.{side}.txt")) for side in ("source", "target")]
        has_alternatives = self._manifest.version > 1
        return [
            Example(
                from_line(source),
                (references_from_line(target) or [""]) if has_alternatives else [from_line(target)],
            )
            for source, target in zip(*lines, strict=True)
        ]

    def pair_counts(self) -> Ids:
        """In how many training pairs each word occurs."""
        if not self._manifest:
            return count_pairs(self.split("train"), len(self.words))
        path = self._verified(PAIR_COUNTS)
        if not path.is_file() or path.stat().st_size != 4 * len(self.words):
            raise PREPARED.damaged(path, "it does not fit the dictionary")
        return np.fromfile(path, "<i4").astype(np.int64)

    def _decoded(self, texts: Texts) -> list[str]:
        decode = tokenizer_from_settings(self.tokenizer_settings).decode
        return [decode([self.words[id_] for id_ in texts[index][:-1]]) for index in range(len(texts))]

    def _read_manifest(self) -> Manifest | None:
        # Pair counts without a manifest mean a damaged folder of ours. Reading it as one of
        # fairseq-preprocess would give it the wrong tokenizer.
        if not (self.path / PREPARED.manifest).exists() and not (self.path / PAIR_COUNTS).exists():
            return None
        manifest = Manifest.read(self.path, PREPARED)
        try:
            tokenizer_from_settings(manifest.details.get("tokenizer"))
        except PgnError as error:
            raise PgnError(f"{self.path / PREPARED.manifest}: {error}") from None
        return manifest

    def _languages(
        self,
        files: list[re.Match[str]],
        source: str | None,
        target: str | None,
        trained_direction: tuple[str | None, str | None],
    ) -> tuple[str, str]:
        pairs = set()
        for file in files:
            pair, lang = file["pair"], file["lang"]
            if pair.startswith(f"{lang}-"):
                pairs.add((lang, pair.removeprefix(f"{lang}-")))
        if not pairs:
            raise PgnError(
                f"{self.path} holds no prepared data. Make a folder from your texts with `pgn prepare`."
            )
        reversed_pairs = {(right, left) for left, right in pairs}
        if not (source or target) and trained_direction in pairs | reversed_pairs:
            source, target = trained_direction
        for candidates in (pairs, reversed_pairs):
            fitting = [pair for pair in candidates if source in (None, pair[0]) and target in (None, pair[1])]
            if len(fitting) == 1:
                return fitting[0]
            if fitting:
                break
        raise PgnError(
            f"{self.path} holds the language pairs {', '.join(sorted(map('-'.join, pairs)))}. "
            "Choose one of them with --source-lang and --target-lang."
        )

    def _verified(self, name: str) -> Path:
        if self._manifest and name in self._manifest.files:
            return self._manifest.verified(name)
        return self.path / name

    def _pgn_words(self) -> tuple[list[str], Ids]:
        words, counts = read_dictionary(self._verified(f"dict.{self.source_lang}.txt"))
        self._verified(f"dict.{self.target_lang}.txt")
        self._new_ids = dict.fromkeys((self.source_lang, self.target_lang), np.arange(len(words)))
        return words, np.array(counts, np.int64)

    def _fairseq_words(self) -> tuple[list[str], Ids]:
        """Merge the two sides' dictionaries, and add the words that only raw files hold."""
        ids = {word: index for index, word in enumerate(SPECIAL_WORDS)}
        dictionaries = {
            lang: read_dictionary(self.path / f"dict.{lang}.txt")
            for lang in (self.source_lang, self.target_lang)
            if any(lang == used for _, used in self._files)
        }
        for lang, (words, _) in dictionaries.items():
            tokens = [word if word == LINE_BREAK else escape(word) for word in words[len(SPECIAL_WORDS) :]]
            self._new_ids[lang] = np.array(
                [ids.setdefault(token, len(ids)) for token in (*SPECIAL_WORDS, *tokens)]
            )
        for key, file in self._files.items():
            if not file["suffix"]:
                self._raw[key] = _raw_texts(self.path / file[0], ids)
        if dictionaries.get(self.source_lang) == dictionaries.get(self.target_lang):
            dictionaries.pop(self.target_lang, None)  # A joined dictionary counts both sides already.
        counts = np.zeros(len(ids), np.int64)
        for lang, (_, side_counts) in dictionaries.items():
            np.add.at(counts, self._new_ids[lang], side_counts)
        return list(ids), counts

    def _texts(self, split: str, lang: str) -> Texts:
        if (split, lang) in self._raw:
            return self._raw[split, lang]
        prefix = f"{split}.{self._files[split, lang]['pair']}.{lang}"
        self._verified(f"{prefix}.idx")
        self._verified(f"{prefix}.bin")
        return IndexedTexts(self.path / prefix, self._new_ids[lang])
