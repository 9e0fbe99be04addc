"""Whether a corpus needs a pretrained encoder, and which."""

from collections import Counter
from collections.abc import Callable, Sequence

from pgn_fairseq.corpus.folder import PreparedFolder
from pgn_fairseq.errors import PgnError

AUTO, NONE = "auto", "none"
ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FEW_PAIRS = 20_000
_ENGLISH_SHARE = 0.8
_SAMPLE_TEXTS, _PASSAGE_CHARACTERS = 500, 300


def choose_encoder(folder: PreparedFolder, tell: Callable[[str], None]) -> str | None:
    pairs = len(folder.split("train").source)
    if pairs >= FEW_PAIRS:
        return None
    try:
        english = is_english([example.source for example in folder.examples("train")])
    except ModuleNotFoundError:
        tell('Training without a pretrained encoder, which would help these few pairs: it needs ".[hf]".')
        return None
    name = ENGLISH_ENCODER if english else MULTILINGUAL_ENCODER
    tell(
        f"{pairs:,} pairs are few, and the sources are {'' if english else 'not all '}English, so this uses "
        f"the pretrained encoder {name}. It is downloaded once; --pretrained-encoder none does without."
    )
    try:
        _fetch(name)
    except PgnError as error:
        tell(f"Training without it: {error}")
        return None
    return name


def _fetch(name: str) -> None:
    from pgn_fairseq.pretrained.encoder import fetch

    fetch(name)


def is_english(sources: Sequence[str]) -> bool:
    """Short texts are joined into passages, since a few words tell little about their language."""
    import py3langid

    passages = [""]
    for source in sources[:: 1 + len(sources) // _SAMPLE_TEXTS]:
        if len(passages[-1]) >= _PASSAGE_CHARACTERS:
            passages.append("")
        passages[-1] += f"{source[: 2 * _PASSAGE_CHARACTERS]} "
    languages = Counter(py3langid.classify(passage.lower())[0] for passage in passages)
    return languages["en"] >= _ENGLISH_SHARE * len(passages)
