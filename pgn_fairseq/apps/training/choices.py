"""What `pgn train` chooses before it trains: the kind of job with its metric, and a pretrained encoder."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from pgn_fairseq.data.defaults.editing import MOSTLY_RESPELLED, respelled_share
from pgn_fairseq.data.defaults.job import Job, derive_job, whole_words
from pgn_fairseq.data.defaults.profile import CorpusProfile
from pgn_fairseq.data.defaults.translator_layout import languages
from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.jobs import JOBS
from pgn_fairseq.text.edits import edited_field
from pgn_fairseq.text.segmentation import words_of
from pgn_fairseq.text.tokenizers.characters import CharacterTokenizer

# With any of these flags, the user has decided how the best checkpoint is chosen.
_USERS_CHOICE = {
    "--best-checkpoint-metric",
    "--disable-validation",
    *(job.eval_flag for job in JOBS.values()),
}


def choose_job(corpus: CorpusProfile, given: Mapping[str, str]) -> Job:
    """Choose the job by the rule that the plugin uses. `given` holds the user's flags for fairseq-train."""
    if "--job" in given:
        if given["--job"] not in JOBS:
            raise PgnError(f"--job is {given['--job']}, but must be one of {', '.join(JOBS)}.")
        return Job(given["--job"], "--job says so")
    return derive_job(corpus.texts)


def choose_metric(corpus: CorpusProfile) -> str | None:
    """Validation texts hold few rare respellings, so their exact match peaks before those are learnt."""
    return "nll_loss" if respelled_share(corpus) > MOSTLY_RESPELLED else None


def job_flags(job: str | None, given: Mapping[str, str], metric: str | None = None) -> list[str]:
    """`job` is None for a run that resumes another's checkpoint, which fixes both the job and the metric."""
    if job is None:
        return []
    flags = [] if "--job" in given else ["--job", job]
    if not given.keys() & _USERS_CHOICE:
        flags.append(JOBS[job].eval_flag)
        metric = metric or JOBS[job].metric
        if JOBS[job].eval_flag != f"--eval-{metric}":
            flags += ["--best-checkpoint-metric", metric]
    return flags


AUTO, NONE = "auto", "none"
ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
TRAINED_ENGLISH_ENCODER = "intfloat/e5-small-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
FEW_PAIRS = 20_000
_ENGLISH_SHARE = 0.8
_SUBWORDS_OF_A_TOKEN = 1.15
_MOST_MINUTES = 20
_PAIRS_READ_OF_1000 = 30_000
# In multiplications for each subword. The encoder's products take three; all else in a run is the rest.
_COST_OF_A_WEIGHT = 11


class EncoderChoice(NamedTuple):
    name: str | None = None
    flags: Sequence[str] = ()  # Further ones for fairseq-train.


def choose_encoder(
    corpus: CorpusProfile, job: str, given: Mapping[str, str], log: Callable[[str], None], is_needed: bool
) -> EncoderChoice:
    """The default encoder. `is_needed` says that the user has asked for something that needs one."""
    sources = [source for source, _ in corpus.texts]
    if not is_needed and "--finetune-encoder" not in given:
        if corpus.pairs >= FEW_PAIRS:
            return EncoderChoice()
        if corpus.tokenizer.name == CharacterTokenizer.name or not _are_running_text(sources):
            log("The model reads no running text, so a pretrained encoder would not help.")
            return EncoderChoice()
        if edited_field(corpus.texts) is not None:
            log("The targets mostly copy their source, which a model learns as well without an encoder.")
            return EncoderChoice()
    english = is_english(sources)
    name = ENGLISH_ENCODER if english else MULTILINGUAL_ENCODER
    try:
        flags = finetuning_flags(name, corpus, job, given, log)
        if english and "--finetune-encoder" in (*flags, *given):
            name = TRAINED_ENGLISH_ENCODER
            if "--encoder-layers" not in given:
                flags += ["--encoder-layers", "6"]  # That makes it as large and as fast as the other.
        log(
            f"With {corpus.pairs:,} pairs whose sources are {'' if english else 'not all '}English, this "
            f"uses the pretrained encoder {name}, downloaded once. --pretrained-encoder none does without."
        )
        _fetch(name)
    except PgnError as error:
        log(f"Training without it: {error}")
        return EncoderChoice()
    return EncoderChoice(name, flags)


def finetuning_flags(
    encoder: str, corpus: CorpusProfile, job: str, given: Mapping[str, str], log: Callable[[str], None]
) -> list[str]:
    """The flag that trains the encoder too, if that is worth it and the user's flags leave it open."""
    if given.keys() & {"--finetune-encoder", "--no-finetune-encoder", "--optimizer", "--fp16"}:
        return []
    if not JOBS[job].gains_from_finetuning:
        log(f"The encoder stays frozen, since training it is not known to help in {job}.")
        return []
    if (minutes := _finetuning_minutes(encoder, corpus, given)) > _MOST_MINUTES:
        log(
            f"The encoder stays frozen, since training it would take about {minutes:.0f} minutes on this "
            "machine. --finetune-encoder trains it all the same, for a better model."
        )
        return []
    log(
        f"The encoder is trained too, which gives a better model in about {math.ceil(minutes)} minute(s) on "
        "this machine. --no-finetune-encoder is quicker."
    )
    return ["--finetune-encoder"]


def _finetuning_minutes(encoder: str, corpus: CorpusProfile, given: Mapping[str, str]) -> float:
    from pgn_fairseq.model.kernels.products import multiplications_per_second
    from pgn_fairseq.model.pretrained.huggingface import count_encoder_weights

    layers = given.get("--encoder-layers", "")
    weights = count_encoder_weights(
        encoder, int(layers) if layers.isdecimal() else 0, with_word_vectors=False
    )
    subwords = _SUBWORDS_OF_A_TOKEN * float(corpus.source_lengths.mean()) + 2
    # Larger corpora need fewer epochs, so the pairs that a run reads grow about as their square root.
    pairs_read = _PAIRS_READ_OF_1000 * math.sqrt(corpus.pairs / 1000)
    if (epochs := given.get("--max-epoch", "")).isdecimal():
        pairs_read = int(epochs) * corpus.pairs
    speed = multiplications_per_second(may_use_gpu="--cpu" not in given)
    return pairs_read * subwords * weights * _COST_OF_A_WEIGHT / speed / 60


def _are_running_text(sources: Sequence[str]) -> bool:
    """An encoder helps with words in context, and not with a single word or one that is spelled out."""
    without_single_letters = median(len(whole_words(source)) for source in sources)
    with_single_letters = median(len(words_of(source)) for source in sources)
    return without_single_letters > 1 and without_single_letters >= with_single_letters / 2


def _fetch(name: str) -> None:
    from pgn_fairseq.model.pretrained.huggingface import checked_encoder

    checked_encoder(name)


def is_english(sources: Sequence[str]) -> bool:
    counts = languages(sources)
    return counts["en"] >= _ENGLISH_SHARE * counts.total()
