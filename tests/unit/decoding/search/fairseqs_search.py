"""fairseq's own generator on the plain networks' whole distributions, to compare our search with."""

import math

import tiny
import torch
from fairseq.data import Dictionary
from fairseq.sequence_generator import SequenceGenerator
from tiny import as_batch

from pgn_fairseq.model.additions import DecoderState
from pgn_fairseq.text.symbols import BOS, UNK


class OneSource(torch.nn.Module):
    """Stands in for fairseq's EnsembleModel."""

    def __init__(self, networks, batch, settings):
        super().__init__()
        self.networks, self.settings, self.models_size = list(networks), settings, 1
        self.encoded = [network.encode(batch) for network in networks]
        self.states = [network.start(e) for network, e in zip(networks, self.encoded, strict=True)]
        self.reorder_incremental_state(None, [0] * settings.beam)

    def forward_encoder(self, net_input):
        return []

    def reorder_encoder_out(self, encoder_outs, order):
        return encoder_outs

    def reorder_incremental_state(self, unused, order):
        self.states = [DecoderState(*(part[:, order] for part in state)) for state in self.states]

    def forward_decoder(self, tokens, encoder_outs, unused, temperature):
        each, size = [], self.settings.no_repeat_ngram_size
        for index, (network, encoded) in enumerate(zip(self.networks, self.encoded, strict=True)):
            decoded, self.states[index] = network.step(tokens[None, :, -1], encoded, self.states[index])
            features, gate = tiny.read_out(network, decoded, encoded)
            logits, gate = (
                network.operators.linear(features, network.output_table),
                gate - self.settings.copy_bias,
            )
            each.append(tiny.extended_log_probs(logits, gate, decoded.attention, encoded.ext_ids)[0])
        log_probs = ((torch.stack(each).logsumexp(0) - math.log(len(each))) / temperature).log_softmax(-1)
        log_probs[:, BOS] = -torch.inf
        log_probs[:, UNK] -= self.settings.unkpen
        for row, written in enumerate(tokens[:, 1:].tolist() if size else ()):  # fairseq's own does nothing.
            for first in range(len(written) - size + 1):
                if written[first : first + size - 1] == written[len(written) - size + 1 :]:
                    log_probs[row, written[first + size - 1]] = -torch.inf
        return log_probs, None


@torch.no_grad()
def fairseqs_search(networks, source, settings):
    """The ids and the score of each output."""
    generator, batch = SequenceGenerator([torch.nn.Module()], Dictionary()), as_batch(source)
    generator.model, generator.temperature = OneSource(networks, batch, settings), settings.temperature
    generator.vocab_size = generator.search.vocab_size = networks[0].vocab_size + len(source.ext_ids)
    generator.beam_size, generator.len_penalty = settings.beam, settings.lenpen
    generator.min_len, generator.max_len_b = settings.length_limits(len(source.tokens))
    lengths = batch.ext_ids.new_tensor([len(source.ext_ids)])
    (found,) = generator.generate([], {"net_input": {"src_tokens": batch.ext_ids, "src_lengths": lengths}})
    return [(tuple(output["tokens"].tolist()), output["score"].item()) for output in found]
