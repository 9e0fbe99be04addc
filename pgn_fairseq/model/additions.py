"""The network of `pgn_gru`: the paper's, and six additions that each have a flag to turn them off.

    Case              Words are read in lower case, with a vector for their case. The output's is predicted.
    Kinds of literal  A date, a URL and the like get a vector for their kind, even where they are unknown.
    Pretrained        A frozen encoder's states are added below and above the encoder's GRUs.
    Selective read    The decoder is told where in the source the previous word stands (Gu et al. 2016).
    Word memory       The attention is told which words have been written. `memory.py` has the equations.
    Cursor            It is told how far the output has come instead. `cursor.py` has the equations.

With all six off, as in `pgn_gru_paper`, each method computes just what the paper's does.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from pgn_fairseq.model import cursor, memory
from pgn_fairseq.model.attention import reweighed
from pgn_fairseq.model.operators import Operators
from pgn_fairseq.model.paper import PaperNetwork
from pgn_fairseq.model.tensors import DecoderOutput, DecoderState, EncoderOutput, SourceBatch
from pgn_fairseq.settings.network import NetworkConfig
from pgn_fairseq.text.case import CASES
from pgn_fairseq.text.literals import KINDS
from pgn_fairseq.text.symbols import PAD

_INITIAL_CURSOR_WEIGHT = 1.0  # Before any training, the attention leans to the next word.


class PointerGenerator(PaperNetwork):
    def __init__(
        self, config: NetworkConfig, vocab_size: int, operators: Operators, pretrained_dim: int = 0
    ) -> None:
        super().__init__(config, vocab_size, operators)
        embed, width = config.embed_dim, 2 * config.hidden_dim
        has_memory = config.no_cursor and not config.no_word_memory
        self.memory = _zeroed(nn.Linear(width, memory.FEATURES)) if has_memory else None
        self.cursor = None if config.no_cursor else _zeroed(nn.Linear(width, cursor.FEATURES))
        if self.cursor is not None:
            nn.init.constant_(self.cursor.bias, _INITIAL_CURSOR_WEIGHT)
        self.case_vectors = None if config.no_case_copy else nn.Parameter(torch.zeros(len(CASES), embed))
        self.casing = None if config.no_case_copy else CasePredictor(width, embed)
        self.kind_vectors = None if config.no_literal_kinds else nn.Parameter(torch.zeros(len(KINDS), embed))
        self.pretrained = nn.Linear(pretrained_dim, embed + width, bias=False) if pretrained_dim else None

    def build_encoder(self) -> None:
        super().build_encoder()
        embed, width = self.config.embed_dim, 2 * self.config.hidden_dim
        self.read = None if self.config.no_selective_read else nn.Linear(width, embed, bias=False)

    # In the encoder: case, kinds of literal and pretrained states

    def encode(self, sources: SourceBatch) -> EncoderOutput:
        encoded = super().encode(sources)
        return encoded._replace(cases=_one_hot_cases(sources.cases, encoded.states.dtype), fits=sources.fits)

    def run_encoder(self, inputs: Tensor, mask: Tensor, sources: SourceBatch) -> tuple[Tensor, Tensor]:
        if self.case_vectors is not None:
            inputs = inputs + _one_hot_cases(sources.cases, inputs.dtype) @ self.case_vectors
        if self.kind_vectors is not None:
            with_zeros_for_no_kind = F.pad(self.kind_vectors, (0, 0, 1, 0))
            inputs = inputs + F.embedding(sources.kinds, with_zeros_for_no_kind)
        if self.pretrained is None:
            return super().run_encoder(inputs, mask, sources)
        projected = self.project(self.pretrained, sources.pretrained)
        below, above = projected.split([self.config.embed_dim, 2 * self.config.hidden_dim], -1)
        states, bridged = super().run_encoder(inputs + below, mask, sources)
        return states + self.drop(above), bridged

    # In the decoder: the selective read before it, and the memory or the cursor after its attention

    def decode(self, previous_ext_ids: Tensor, encoded: EncoderOutput) -> DecoderOutput:
        holds, mask = _holds(previous_ext_ids, encoded), previous_ext_ids != PAD
        remembered = torch.empty(0)
        if self.cursor is not None:
            fits = encoded.fits if encoded.fits.numel() else cursor.all_fits(holds, encoded.mask)
            holds, remembered = cursor.copied_from(fits[:, :-1], holds), fits[:, 1:]
        elif self.memory is not None:
            remembered = memory.all_ages(holds)
        decoded = self.run_decoder(self._inputs(previous_ext_ids, holds, encoded), mask, encoded)
        decoded = self._completed(decoded, holds, remembered, encoded)
        return decoded._replace(attention=decoded.attention * mask[..., None])

    def start(self, encoded: EncoderOutput) -> DecoderState:
        state = super().start(encoded)
        if self.cursor is not None:
            return state._replace(remembered=cursor.start(encoded.mask[:, None]))
        return state._replace(remembered=torch.full_like(state.coverage, memory.NEVER))

    def step(
        self, previous_ext_ids: Tensor, encoded: EncoderOutput, state: DecoderState
    ) -> tuple[DecoderOutput, DecoderState]:
        holds, remembered = _holds(previous_ext_ids, encoded), state.remembered
        if self.cursor is not None:
            remembered = cursor.moved(remembered, holds, encoded.mask[:, None])
            holds = cursor.copied_from(state.remembered, holds)
        elif self.memory is not None:
            remembered = memory.aged(remembered, holds)
        decoded, state = self.step_decoder(self._inputs(previous_ext_ids, holds, encoded), encoded, state)
        return self._completed(decoded, holds, remembered, encoded), state._replace(remembered=remembered)

    def _inputs(self, previous_ext_ids: Tensor, holds: Tensor, encoded: EncoderOutput) -> Tensor:
        inputs = self.embed(previous_ext_ids)
        if self.read is None:
            return inputs
        return inputs + self.project(self.read, _mean_where(holds, encoded.states))

    def _completed(
        self, decoded: DecoderOutput, holds: Tensor, remembered: Tensor, encoded: EncoderOutput
    ) -> DecoderOutput:
        """The coverage has summed the attention as it was before it is weighed here."""
        decoded = decoded._replace(case_logits=self._case_logits(decoded, holds, encoded))
        if self.cursor is not None:
            bias = cursor.cursor_bias(self.cursor(decoded.states), remembered, holds)
        elif self.memory is not None:
            bias = memory.memory_bias(self.memory(decoded.states), remembered)
        else:
            return decoded
        return decoded._replace(attention=reweighed(decoded.attention, bias, encoded.mask))

    def _case_logits(self, decoded: DecoderOutput, holds: Tensor, encoded: EncoderOutput) -> Tensor:
        if self.casing is None:
            return decoded.case_logits
        return self.casing(decoded.states, decoded.inputs, _mean_where(holds, encoded.cases))


def _holds(word_ext_ids: Tensor, encoded: EncoderOutput) -> Tensor:  # (B, T) -> (B, T, S)
    """True at each position of the source that holds the word."""
    return word_ext_ids[:, :, None] == encoded.ext_ids[:, None]


def _mean_where(holds: Tensor, values: Tensor) -> Tensor:  # (B, T, S), (B, S, width) -> (B, T, width)
    """The mean of `values` over the positions that hold a word. It is zero if there are none."""
    places = holds.to(values.dtype)
    return places / places.sum(-1, keepdim=True).clamp_min(1) @ values


def _one_hot_cases(cases: Tensor, dtype: torch.dtype) -> Tensor:  # (B, S) -> (B, S, C)
    """`F.one_hot` would wait for a GPU, to check its input."""
    return torch.eye(len(CASES), dtype=dtype, device=cases.device)[cases]


def _zeroed(layer: nn.Linear) -> nn.Linear:
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


_INITIAL_TRUST = 3.0  # Before any training, a copied word keeps its case.


class CasePredictor(nn.Module):
    """The case of a written word is predicted one step later, when the decoder has read the word."""

    def __init__(self, state_dim: int, input_dim: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(state_dim + input_dim + len(CASES), input_dim)
        self.output = nn.Linear(input_dim, len(CASES))
        # `trust` weighs the case that the source shows, and `after` the case of the word before.
        self.trust = nn.Parameter(torch.full((len(CASES),), _INITIAL_TRUST))
        self.after = nn.Parameter(torch.zeros(len(CASES), len(CASES)))

    def forward(
        self,
        states: Tensor,  # (..., 2H)
        inputs: Tensor,  # (..., E)
        source_cases: Tensor,  # (..., C), the share of the word's places in the source that has each case
    ) -> Tensor:  # (..., C, C)
        """Logits of the word's case, for each case that the word before it may have."""
        hidden = self.hidden(torch.cat([states, inputs, source_cases], -1)).relu()
        return (self.output(hidden) + self.trust * source_cases).unsqueeze(-2).float() + self.after
