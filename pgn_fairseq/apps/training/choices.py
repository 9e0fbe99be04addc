"""What `pgn train` chooses before it trains: the kind of job with its metric, and a pretrained encoder."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median

from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.corpus.shards import Data
from pgn_fairseq.data.defaults.job import Job, derive_job, whole_words
from pgn_fairseq.data.defaults.translator_layout import languages
from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.jobs import JOBS
from pgn_fairseq.text.segmentation import words_of
from pgn_fairseq.text.tokenizers.characters import CharacterTokenizer

# With any of these flags, the user has decided how the best checkpoint is chosen.
_USERS_CHOICE = {
    "--best-checkpoint-metric",
    "--disable-validation",
    *(job.eval_flag for job in JOBS.values()),
}


def choose_job(data: Path, given: Mapping[str, str]) -> Job:
    """Choose the job by the rule that the plugin uses. `given` holds the user's flags for fairseq-train."""
    if "--job" in given:
        if given["--job"] not in JOBS:
            raise PgnError(f"--job is {given['--job']}, but must be one of {', '.join(JOBS)}.")
        return Job(given["--job"], "--job says so")
    return derive_job(Data(str(data), None, None).profile("train", 0).texts)


def job_flags(job: str | None, given: Mapping[str, str]) -> list[str]:
    """`job` is None for a run that resumes another's checkpoint, which fixes both the job and the metric."""
    if job is None:
        return []
    flags = [] if "--job" in given else ["--job", job]
    if not given.keys() & _USERS_CHOICE:
        flags.append(JOBS[job].eval_flag)
        if JOBS[job].eval_flag != f"--eval-{JOBS[job].metric}":
            flags += ["--best-checkpoint-metric", JOBS[job].metric]
    return flags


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
    from pgn_fairseq.model.pretrained.huggingface import check_encoder

    check_encoder(name)


def is_english(sources: Sequence[str]) -> bool:
    counts = languages(sources)
    return counts["en"] >= _ENGLISH_SHARE * counts.total()
