"""Whether a corpus needs a pretrained encoder, and which."""

from collections.abc import Callable, Sequence
from statistics import median

from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.defaults.job import whole_words, words_of
from pgn_fairseq.data.defaults.translator_layout import languages
from pgn_fairseq.errors import PgnError
from pgn_fairseq.text.tokenizers.characters import CharacterTokenizer

AUTO, NONE = "auto", "none"
ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FEW_PAIRS = 20_000
_ENGLISH_SHARE = 0.8


def choose_encoder(folder: PreparedFolder, log: Callable[[str], None]) -> str | None:
    pairs = len(folder.split("train").source)
    if pairs >= FEW_PAIRS:
        return None
    sources = [example.source for example in folder.examples("train")]
    if folder.tokenizer_settings["name"] == CharacterTokenizer.name or not _are_running_text(sources):
        log("The model reads no running text, so a pretrained encoder would not help.")
        return None
    english = is_english(sources)
    name = ENGLISH_ENCODER if english else MULTILINGUAL_ENCODER
    log(
        f"{pairs:,} pairs are few, and the sources are {'' if english else 'not all '}English, so this uses "
        f"the pretrained encoder {name}. It is downloaded once; --pretrained-encoder none does without."
    )
    try:
        _fetch(name)
    except PgnError as error:
        log(f"Training without it: {error}")
        return None
    return name


def _are_running_text(sources: Sequence[str]) -> bool:
    """An encoder helps with words in context, and not with a single word or one that is spelled out."""
    without_single_letters = median(len(whole_words(source)) for source in sources)
    with_single_letters = median(len(words_of(source)) for source in sources)
    return without_single_letters > 1 and without_single_letters >= with_single_letters / 2


def _fetch(name: str) -> None:
    from pgn_fairseq.model.pretrained.freezing import check_encoder

    check_encoder(name)


def is_english(sources: Sequence[str]) -> bool:
    counts = languages(sources)
    return counts["en"] >= _ENGLISH_SHARE * counts.total()
