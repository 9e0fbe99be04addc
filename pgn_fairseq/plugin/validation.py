"""ROUGE and BLEU of the validation set during training."""

import logging
from statistics import fmean
from typing import Any

from fairseq.logging import metrics
from torch import Tensor

from pgn_fairseq.plugin.generator import Generator
from pgn_fairseq.scoring import bleu
from pgn_fairseq.scoring.rouge import ROUGE_KEYS, rouge_scores
from pgn_fairseq.search.beam import beam_search
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.lines import to_line
from pgn_fairseq.text.symbols import EOS, PAD
from pgn_fairseq.text.tokenizers import Tokenizer

logger = logging.getLogger(__name__)

SAMPLES_SHOWN = 3
_BLEU_COUNTS = [f"_bleu_{index}" for index in range(10)]  # fairseq does not print names that start with _.


class Scorer:
    """Decodes validation batches, if --eval-rouge or --eval-bleu asks for it."""

    def __init__(
        self, cfg: Any, search: SearchSettings, dictionary: Any, tokenizer: Tokenizer, dataset: Any
    ) -> None:
        self._cfg, self._dictionary, self._tokenizer = cfg, dictionary, tokenizer
        self._generator = Generator(beam_search, search)
        self.samples_due = SAMPLES_SHOWN
        # Chosen once, so that every batch and process counts alike.
        targets = (dataset[index]["target"] for index in range(min(len(dataset), 1000)))
        self._bleu_tokenizer = bleu.bleu_tokenizer([[self._as_text(target)] for target in targets])

    def totals(self, model: Any, sample: dict[str, Any]) -> dict[str, float]:
        if not (self._cfg.eval_rouge or self._cfg.eval_bleu):
            return {}
        outputs = [self._as_text(found[0]["tokens"]) for found in self._generator.generate([model], sample)]
        references = [[self._as_text(target)] for target in sample["target"]]
        for output, (reference,) in zip(outputs[: self.samples_due], references, strict=False):
            logger.info("sample output:    %s", to_line(output))
            logger.info("sample reference: %s", to_line(reference))
            self.samples_due -= 1
        totals: dict[str, float] = {}
        if self._cfg.eval_rouge:
            scores = rouge_scores(outputs, references)
            totals |= {key: float(sum(own[key] for own in scores)) for key in ROUGE_KEYS}
        if self._cfg.eval_bleu:
            counts = bleu.bleu_statistics(outputs, references, self._bleu_tokenizer)
            totals |= dict(zip(_BLEU_COUNTS, counts, strict=True))
        return totals

    def _as_text(self, word_ids: Tensor) -> str:
        real = (index for index in word_ids.tolist() if index not in (PAD, EOS))
        return self._tokenizer.decode(self._dictionary.lexicon.words(real))


def log_scores(logging_outputs: list[dict[str, Any]]) -> None:
    """The totals add up over batches and processes, so the scores are those of the whole set."""

    def total(name: str) -> float:
        return float(sum(log.get(name, 0) for log in logging_outputs))

    count = total("nsentences")
    if count and any(ROUGE_KEYS[0] in log for log in logging_outputs):
        means = {key: total(key) / count for key in ROUGE_KEYS}
        means["rouge"] = fmean(means[key] for key in ("rouge1", "rouge2", "rougeLsum"))
        for name, mean in means.items():
            metrics.log_scalar(name, mean, count, round=2)
    if any(_BLEU_COUNTS[0] in log for log in logging_outputs):
        for name in _BLEU_COUNTS:
            metrics.log_scalar_sum(name, total(name))
        metrics.log_derived(
            "bleu",
            lambda meters: round(bleu.bleu_from_statistics([meters[name].sum for name in _BLEU_COUNTS]), 2),
        )
