"""Our search behind the interface that fairseq's commands call."""

from collections.abc import Callable, Sequence
from typing import Any

from fairseq import utils
from torch import Tensor

from pgn_fairseq.errors import PgnError
from pgn_fairseq.network.extended import extend, known, restore
from pgn_fairseq.network.model import PointerGenerator
from pgn_fairseq.plugin.sampling import FairseqSearch, fairseq_strategy
from pgn_fairseq.search.beam import Hypothesis, beam_search
from pgn_fairseq.search.forced import follow
from pgn_fairseq.spec.search import SearchSettings
from pgn_fairseq.text.symbols import EOS, PAD

# The checkpoint has these defaults. An explicit value may equal fairseq's default, hence the marker.
TRAINED_FLAGS, NOT_GIVEN = ("min_len", "max_len_b", "no_repeat_ngram_size"), -1
OWN_FLAGS = ("length_penalty", "end_margin", "coverage_penalty", "copy_bias")  # fairseq has none of these.

# `beam_search`, or another function with its arguments.
Search = Callable[[Sequence[PointerGenerator], Tensor, SearchSettings, Tensor | None], list[list[Hypothesis]]]


class Generator:
    eos = EOS

    def __init__(self, search: Search | None, settings: SearchSettings, alignment: str | None = None) -> None:
        """Without a search, the reference is scored. `alignment` is "hard" or "soft"."""
        self._search, self._settings, self._alignment = search, settings, alignment

    def generate(
        self, models: Sequence[Any], sample: dict[str, Any], prefix_tokens: Tensor | None = None, **_: Any
    ) -> list[list[dict[str, Any]]]:
        networks = [model.eval().active for model in models]
        word_ids, size = sample["net_input"]["src_tokens"], networks[0].vocab_size
        sources = extend(word_ids, word_ids, size)
        given = prefix_tokens if self._search else sample.get("target")
        if given is None and not self._search:
            raise PgnError("--score-reference needs targets, and this input has none.")
        given_ext_ids = None if given is None else extend(given, word_ids, size)
        if self._search:
            # A model that cannot copy knows no extended id.
            if given_ext_ids is not None and all(network.config.no_copy for network in networks):
                given_ext_ids = known(given_ext_ids, size)
            found = self._search(networks, sources, self._settings, given_ext_ids)
        else:
            assert given_ext_ids is not None
            found = [[self._score(networks, *pair)] for pair in zip(sources, given_ext_ids, strict=True)]

        results = [
            [self._describe(networks, _real(source), words, hypothesis) for hypothesis in hypotheses]
            for source, words, hypotheses in zip(sources, word_ids, found, strict=True)
        ]
        # A given word that the model could only call <unk> is still printed as it was given.
        for words, own in zip(() if given is None else given, results, strict=False):
            for result in own:
                shared = min(len(result["tokens"]) - 1, len(_real(words)))
                result["tokens"][:shared] = words[:shared]
        return results

    def _score(self, networks: list[PointerGenerator], source: Tensor, target: Tensor) -> Hypothesis:
        log_probs = follow(networks, _real(source), _real(target), self._settings.copy_bias).log_probs
        return Hypothesis(_real(target), log_probs, log_probs.mean().item())

    def _describe(
        self, networks: list[PointerGenerator], source: Tensor, word_ids: Tensor, hypothesis: Hypothesis
    ) -> dict[str, Any]:
        alignment = None
        if self._alignment:
            attention = follow(networks, source, hypothesis.ext_ids).attention
            extract = (
                utils.extract_soft_alignment if self._alignment == "soft" else utils.extract_hard_alignment
            )
            alignment = extract(attention.cpu(), source.cpu(), hypothesis.ext_ids.cpu(), PAD, EOS)
        return {
            "tokens": restore(hypothesis.ext_ids, word_ids, networks[0].vocab_size),
            "score": hypothesis.score,
            "positional_scores": hypothesis.log_probs,
            "alignment": alignment,
        }


def _real(ids: Tensor) -> Tensor:
    return ids[ids != PAD]


def build_generator(
    models: Sequence[Any], args: Any, own_flags: dict[str, Any], trained: SearchSettings, dictionary: Any
) -> Generator:
    """`args` are fairseq's generation flags, and `own_flags` the task's."""
    settings = trained.overridden(
        **own_flags,
        beam=args.beam,
        max_len_a=args.max_len_a,
        lenpen=0.0 if args.unnormalized else args.lenpen,
        unkpen=args.unkpen,
        **{name: None if getattr(args, name) == NOT_GIVEN else getattr(args, name) for name in TRAINED_FLAGS},
    )
    settings.check_nbest(args.nbest)
    for model in models:
        settings.check_network(model.network.config)
    search: Search | None = beam_search
    strategy = fairseq_strategy(args, dictionary)
    if args.score_reference:
        search = None
    elif strategy is not None or args.temperature != 1:
        if any(own_flags[name] for name in ("length_penalty", "end_margin", "coverage_penalty")):
            raise PgnError(
                "--length-penalty, --end-margin and --coverage-penalty work with plain beam search only; "
                "leave them out with sampling, diverse search and --temperature."
            )
        search = FairseqSearch(dictionary, strategy, args.temperature)
    return Generator(search, settings, str(args.print_alignment) if args.print_alignment else None)
