"""A run's kind of job, and the flags that make that job's metric pick the best checkpoint."""

from collections.abc import Mapping

from pgn_fairseq.data.corpus.folder import PreparedFolder
from pgn_fairseq.data.corpus.views import full_pairs
from pgn_fairseq.data.defaults.job import Job, derive_job
from pgn_fairseq.data.defaults.profile import CorpusProfile
from pgn_fairseq.errors import PgnError
from pgn_fairseq.settings.jobs import JOBS
from pgn_fairseq.text.tokenizers import tokenizer_from_settings

# With any of these flags, the user has decided how the best checkpoint is chosen.
_USERS_CHOICE = {
    "--best-checkpoint-metric",
    "--disable-validation",
    *(job.eval_flag for job in JOBS.values()),
}


def choose_job(folder: PreparedFolder, given: Mapping[str, str]) -> Job:
    """Choose the job by the rule that the plugin uses. `given` holds the user's flags for fairseq-train."""
    if "--job" in given:
        if given["--job"] not in JOBS:
            raise PgnError(f"--job is {given['--job']}, but must be one of {', '.join(JOBS)}.")
        return Job(given["--job"], "--job says so")
    pairs = folder.split("train")
    tokenizer = tokenizer_from_settings(folder.tokenizer_settings)
    return derive_job(CorpusProfile(pairs, full_pairs(pairs, folder.path), folder.words, tokenizer).texts)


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
