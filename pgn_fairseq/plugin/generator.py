"""The search, behind the interface of fairseq's `SequenceGenerator`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from fairseq import utils
from torch import Tensor

from pgn_fairseq.decoding.backends.torch_backend import States, TorchBackend
from pgn_fairseq.decoding.token_search import Decoding, Request, SpelledOutput, TokenSearch
from pgn_fairseq.errors import PgnError
from pgn_fairseq.plugin.dictionary import OpenDictionary
from pgn_fairseq.plugin.model import PgnModel
from pgn_fairseq.settings.model_spec import ModelSpec
from pgn_fairseq.settings.search import SearchSettings
from pgn_fairseq.text.symbols import EOS, PAD


class Generator:
    eos = EOS

    def __init__(
        self,
        spec: ModelSpec,
        states: States | None,
        dictionary: OpenDictionary,
        settings: SearchSettings,
        scores_reference: bool = False,
        alignment: str | None = None,
    ) -> None:
        """`alignment` is "hard" or "soft"."""
        self._backend = TorchBackend([], states)
        self._search = TokenSearch(spec, self._backend)
        self._dictionary = dictionary
        self._scores_reference, self._alignment = scores_reference, alignment
        self.settings = settings

    def generate(
        self,
        models: Sequence[PgnModel],
        sample: dict[str, Any],
        prefix_tokens: Tensor | None = None,
        **_: object,
    ) -> list[list[dict[str, Any]]]:
        sources = sample["net_input"]["src_tokens"]
        decodings = self.search(models, sample, prefix_tokens)
        return [
            [self._in_fairseqs_form(source, output) for output in decoding.outputs]
            for source, decoding in zip(sources, decodings, strict=True)
        ]

    def search(
        self,
        models: Sequence[PgnModel],
        sample: dict[str, Any],
        prefix_tokens: Tensor | None = None,
        only_best: bool = False,
    ) -> list[Decoding]:
        """Like fairseq's own search, this gives a whole beam of outputs, unless `only_best`."""
        self._backend.networks = [model.eval().active for model in models]
        sources = sample["net_input"]["src_tokens"]
        forced = sample.get("target") if self._scores_reference else prefix_tokens
        if forced is None and self._scores_reference:
            raise PgnError("--score-reference needs targets, and this input has none.")
        requests = [
            self._request(source, None if forced is None else forced[n]) for n, source in enumerate(sources)
        ]
        settings = self.settings
        if forced is not None:  # A forced word may be too rare for the shortlist.
            settings = replace(settings, shortlist=0)
        if self._scores_reference:
            settings = replace(settings, beam=1, diverse_beam_groups=-1)
        nbest = 1 if only_best else settings.beam
        return self._search.decode(
            requests, settings, nbest, len(requests), keep_attention=bool(self._alignment)
        )

    def _request(self, source: Tensor, forced: Tensor | None) -> Request:
        if forced is None:
            return self._search.request(self._tokens(source), self.settings)
        return Request(self._tokens(source), self._tokens(forced), is_whole=EOS in forced)

    def _tokens(self, ids: Tensor) -> list[str]:
        return self._dictionary.lexicon.words(index for index in ids.tolist() if index not in (PAD, EOS))

    def _in_fairseqs_form(self, source: Tensor, output: SpelledOutput) -> dict[str, Any]:
        ids = torch.tensor([*self._dictionary.lexicon.ids(output.tokens), EOS])
        hypothesis = output.hypothesis
        alignment = None
        if self._alignment:
            attention = torch.from_numpy(np.stack([weights for weights, _ in hypothesis.attention]))
            is_soft = self._alignment == "soft"
            extract = utils.extract_soft_alignment if is_soft else utils.extract_hard_alignment
            alignment = extract(attention, source[source != PAD].cpu(), ids, PAD, EOS)
        return {
            "tokens": ids,
            "score": hypothesis.total / len(ids) if self._scores_reference else hypothesis.score,
            "positional_scores": torch.tensor(hypothesis.log_probs),
            "alignment": alignment,
        }
