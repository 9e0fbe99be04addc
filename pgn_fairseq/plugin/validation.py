"""ROUGE, BLEU and exact match in fairseq's commands: on the validation set, and for `--scoring`."""

import json
import logging
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from fairseq.data import encoders
from fairseq.dataclass import FairseqDataclass
from fairseq.logging import metrics
from fairseq.logging.meters import MetersDict
from fairseq.scoring import BaseScorer, register_scorer
from omegaconf import DictConfig

from pgn_fairseq.decoding.backends.torch_backend import States
from pgn_fairseq.errors import PgnError
from pgn_fairseq.plugin.dictionary import OpenDictionary, OuterTokenizer, join_pieces, marked_scheme
from pgn_fairseq.plugin.generator import Generator
from pgn_fairseq.plugin.model import PgnModel
from pgn_fairseq.scoring import bleu
from pgn_fairseq.scoring.exact import is_exact
from pgn_fairseq.scoring.rouge import ROUGE_KEYS, rouge_scores
from pgn_fairseq.scoring.units import single_spaced
from pgn_fairseq.settings.flags import flag
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.text.lines import to_line
from pgn_fairseq.text.tokenizers import tokenizer_from_settings

logger = logging.getLogger(__name__)

METRICS = ("loss", "nll_loss", "ppl", "coverage_loss", "bleu", "exact", "rouge", "rouge2L", *ROUGE_KEYS)
SAMPLES_SHOWN = 3
_TIE_BREAK = 1e-8  # Far below the two decimals of a score.
_BLEU_COUNTS = [f"_bleu_{index}" for index in range(10)]  # fairseq does not print names that start with _.


class ValidationScorer:
    """Decodes validation batches for the --eval flags, and scores them as whole words."""

    def __init__(
        self, cfg: DictConfig, spec: ModelSpec, states: States | None, dictionary: OpenDictionary
    ) -> None:
        self._cfg = cfg
        self._tokenizer = tokenizer_from_settings(spec.tokenizer)
        settings = _json_object(cfg, "eval_bleu_args")
        try:
            self._generator = Generator(spec, states, dictionary, spec.search_with(**settings))
        except PgnError as error:
            raise PgnError(f"--eval-bleu-args: {error}") from None
        self._outer = _outer_tokenizer(cfg)
        self._scheme = cfg.eval_bleu_remove_bpe
        if self._scheme is None and dictionary.holds_plain_tokens:
            self._scheme = marked_scheme(dictionary.symbols)
        self.samples_due = SAMPLES_SHOWN
        self.references: dict[str, list[list[str]]] = {}  # For each split, in its order.

    @cached_property
    def _bleu_tokenizer(self) -> str:
        """The tokenizer is chosen once, so that every batch and process counts alike."""
        if self._cfg.eval_tokenized_bleu:
            return "none"
        return bleu.bleu_tokenizer(next(iter(self.references.values()))[:1000])

    def totals(self, model: PgnModel, sample: dict[str, Any]) -> dict[str, float]:
        decodings = self._generator.search([model], sample, only_best=True)
        best = [decoding.outputs[0] for decoding in decodings]
        outputs = [self._as_words(self._tokenizer.decode(output.tokens)) for output in best]
        split_references = self.references[sample["split"]]
        references = [list(map(self._as_words, split_references[n])) for n in sample["id"].tolist()]
        shown = max(self.samples_due, int(self._cfg.eval_bleu_print_samples))
        for output, output_references in zip(outputs[:shown], references, strict=False):
            logger.info("sample output:    %s", to_line(output))
            logger.info("sample reference: %s", " | ".join(map(to_line, output_references)))
            self.samples_due -= 1
        totals: dict[str, float] = {}
        if self._cfg.eval_rouge:
            scores = rouge_scores(outputs, references)
            totals |= {key: float(sum(example[key] for example in scores)) for key in ROUGE_KEYS}
        if self._cfg.eval_bleu:
            counts = bleu.bleu_statistics(outputs, references, self._bleu_tokenizer)
            totals |= dict(zip(_BLEU_COUNTS, counts, strict=True))
        if self._cfg.eval_exact:
            totals["exact"] = float(sum(map(is_exact, outputs, references)))
        return totals

    def _as_words(self, text: str) -> str:
        if self._tokenizer.options.lowercase:  # Such a model cannot write the references' capitals.
            text = text.lower()
        lines = (join_pieces(line, self._scheme) for line in text.split("\n"))
        return single_spaced("\n".join(map(self._outer.decode, lines)))


def _json_object(cfg: DictConfig, name: str) -> dict[str, Any]:
    try:
        value = json.loads(cfg[name])
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise PgnError(f'{flag(name)} is {cfg[name]}, but must be a JSON object: {{"name": value}}.')
    return value


def _outer_tokenizer(cfg: DictConfig) -> OuterTokenizer:
    name = cfg.eval_bleu_detok
    settings = _json_object(cfg, "eval_bleu_detok_args")
    if name not in encoders.TOKENIZER_REGISTRY:
        known = ", ".join(encoders.TOKENIZER_REGISTRY)
        raise PgnError(f"--eval-bleu-detok is {name}, but must be one of {known}.")
    try:
        return encoders.build_tokenizer(Namespace(**settings | {"tokenizer": name}))
    except ImportError as error:
        raise PgnError(f"--eval-bleu-detok {name}: {error}") from None


def log_scores(logging_outputs: list[dict[str, Any]]) -> None:
    """The totals add up over batches and processes, so the scores are those of the whole set."""

    def total(name: str) -> float:
        return float(sum(log.get(name, 0) for log in logging_outputs))

    count = total("nsentences")
    if count and any(ROUGE_KEYS[0] in log for log in logging_outputs):
        means = {key: total(key) / count for key in ROUGE_KEYS}
        means["_rouge"] = fmean(means[key] for key in ("rouge1", "rouge2", "rougeLsum"))
        means["_rouge2L"] = fmean(means[key] for key in ("rouge2", "rougeL"))
        for name, mean in means.items():
            metrics.log_scalar(name, mean, count, round=2)
        _log_with_tie_break("rouge", lambda meters: meters["_rouge"].avg)
        _log_with_tie_break("rouge2L", lambda meters: meters["_rouge2L"].avg)
    if count and any("exact" in log for log in logging_outputs):
        metrics.log_scalar("_exact", 100 * total("exact") / count, count)
        _log_with_tie_break("exact", lambda meters: meters["_exact"].avg)
    if any(_BLEU_COUNTS[0] in log for log in logging_outputs):
        for name in _BLEU_COUNTS:
            metrics.log_scalar_sum(name, total(name))
        _log_with_tie_break(
            "bleu", lambda meters: bleu.bleu_from_statistics([meters[name].sum for name in _BLEU_COUNTS])
        )


def _log_with_tie_break(name: str, score: Callable[[MetersDict], float]) -> None:
    """Log a score for choosing the best checkpoint and for --patience. At a tie, the lower loss wins.

    A model can learn for many epochs while its score stays at 0, or at 100.
    """

    def with_tie_break(meters: MetersDict) -> float:
        return float(round(score(meters), 2) + _TIE_BREAK / (1 + meters["nll_loss"].smoothed_value))

    metrics.log_derived(name, with_tie_break)


BLEU = "pgn_bleu"


@dataclass
class ScorerConfig(FairseqDataclass):
    pass


@register_scorer("rouge", dataclass=ScorerConfig)
class RougeScorer(BaseScorer):
    def _means(self) -> dict[str, float]:
        scores = rouge_scores(self.pred, [[reference] for reference in self.ref])
        return {key: fmean(example[key] for example in scores) for key in ROUGE_KEYS}

    def score(self) -> float:
        return self._means()["rougeLsum"]

    def result_string(self) -> str:
        figures = ", ".join(
            f"ROUGE-{key.removeprefix('rouge')} = {value:.2f}" for key, value in self._means().items()
        )
        return f"{figures} (f1, stemmed)"


@register_scorer(BLEU, dataclass=ScorerConfig)
class BleuScorer(BaseScorer):
    """The default scorer. fairseq's `bleu` compares token ids, and its `sacrebleu` counts `<n>` as words."""

    def _tokenizer(self) -> str:
        return bleu.bleu_tokenizer([[reference] for reference in self.ref])

    def score(self) -> float:
        references = [[reference] for reference in self.ref]
        return bleu.bleu_from_statistics(bleu.bleu_statistics(self.pred, references, self._tokenizer()))

    def result_string(self) -> str:
        return f"BLEU = {self.score():.2f} (sacrebleu, case kept, tokenizer {self._tokenizer()})"
