"""fairseq's own generator on our networks, for sampling, diverse search and temperature."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from fairseq import search
from fairseq.sequence_generator import SequenceGenerator
from torch import Tensor

from pgn_fairseq.network.mixture import extended_log_probs
from pgn_fairseq.network.model import DecoderState, PointerGenerator
from pgn_fairseq.search.beam import Hypothesis
from pgn_fairseq.search.blocking import repeating_words
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.symbols import BOS, PAD, UNK


class _OneSource(torch.nn.Module):
    """Stands in for fairseq's EnsembleModel, and gives it the whole extended distribution."""

    def __init__(
        self, networks: Sequence[PointerGenerator], source: Tensor, settings: SearchSettings, given: int
    ) -> None:
        super().__init__()
        self.networks, self.settings, self.given, self.models_size = list(networks), settings, given, 1
        self.encoded = [network.encode(source[None]) for network in networks]
        self.states = [
            network.start(e, settings.beam) for network, e in zip(networks, self.encoded, strict=True)
        ]

    def forward_encoder(self, net_input: Any) -> list[Any]:
        return []

    def reorder_encoder_out(self, encoder_outs: list[Any], order: Tensor) -> list[Any]:
        return encoder_outs

    def reorder_incremental_state(self, unused: Any, order: Tensor) -> None:
        self.states = [DecoderState(*(part[:, order] for part in state)) for state in self.states]

    def forward_decoder(
        self, tokens: Tensor, encoder_outs: Any, unused: Any, temperature: float
    ) -> tuple[Tensor, None]:
        each = []
        for index, (network, encoded) in enumerate(zip(self.networks, self.encoded, strict=True)):
            decoded, self.states[index] = network.step(tokens[None, :, -1], encoded, self.states[index])
            features, gate = network.read_out(decoded)
            logits = network.linear(features, network.output_table)
            mixed = extended_log_probs(
                logits, gate - self.settings.copy_bias, decoded.attention, encoded.ext_ids
            )
            each.append((mixed[0] / temperature).log_softmax(-1))
        log_probs = torch.stack(each).logsumexp(0) - math.log(len(each))
        if tokens.size(1) > self.given:
            log_probs[:, BOS] = -torch.inf
            log_probs[:, UNK] -= self.settings.unkpen
            # fairseq's own blocking does nothing on a CPU.
            log_probs.scatter_(
                1, repeating_words(tokens[:, 1:], self.settings.no_repeat_ngram_size), -torch.inf
            )
        # Sampling draws from exp(log_probs), which must not round to zero for every allowed word.
        return log_probs.where(log_probs.isinf(), log_probs.clamp_min(-80)), None


class FairseqSearch:
    """Searches one source at a time, so that each has its own length limits and extended ids."""

    def __init__(self, dictionary: Any, strategy: Any = None, temperature: float = 1.0) -> None:
        self._generator = SequenceGenerator(
            [torch.nn.Module()], dictionary, temperature=temperature, search_strategy=strategy
        )

    @torch.no_grad()
    def __call__(
        self,
        networks: Sequence[PointerGenerator],
        sources: Tensor,
        settings: SearchSettings,
        prefixes: Tensor | None,
    ) -> list[list[Hypothesis]]:
        prefixes = sources[:, :0] if prefixes is None else prefixes
        pairs = zip(sources, prefixes, strict=True)
        return [self._search(networks, source[source != PAD], settings, p[p != PAD]) for source, p in pairs]

    def _search(
        self, networks: Sequence[PointerGenerator], source: Tensor, settings: SearchSettings, prefix: Tensor
    ) -> list[Hypothesis]:
        generator = self._generator
        generator.model = _OneSource(networks, source, settings, len(prefix))
        generator.vocab_size = generator.search.vocab_size = networks[0].vocab_size + len(source)
        generator.beam_size, generator.len_penalty = settings.beam, settings.lenpen
        generator.min_len, generator.max_len_b = settings.length_limits(len(source) - 1)
        sample = {"net_input": {"src_tokens": source[None], "src_lengths": source.new_tensor([len(source)])}}
        (found,) = generator.generate([], sample, prefix_tokens=prefix[None] if len(prefix) else None)
        return [Hypothesis(h["tokens"], h["positional_scores"], h["score"].item()) for h in found]


def fairseq_strategy(args: Any, dictionary: Any) -> Any:
    """The strategy that the flags ask for, or None for plain beam search."""
    if args.sampling:
        return search.Sampling(dictionary, args.sampling_topk, args.sampling_topp)
    if args.diverse_beam_groups > 0:
        return search.DiverseBeamSearch(dictionary, args.diverse_beam_groups, args.diverse_beam_strength)
    if args.diversity_rate > -1:
        return search.DiverseSiblingsSearch(dictionary, args.diversity_rate)
    return None
