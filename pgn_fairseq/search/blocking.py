"""Blocking repeated n-grams, for all hypotheses at once."""

from torch import Tensor

from pgn_fairseq.text.symbols import PAD


def repeating_words(history: Tensor, size: int) -> Tensor:  # (N, t) -> (N, few)
    """The words that would complete an n-gram a second time, padded with PAD."""
    length = history.size(1)
    if not size or length < size:
        return history[:, :0]
    ngrams = history.unfold(1, size, 1)
    same_start = (ngrams[..., :-1] == history[:, None, length - size + 1 :]).all(-1)
    # Real words have higher ids than PAD, so they sort to the front.
    return ngrams[..., -1].masked_fill(~same_start, PAD).topk(int(same_start.sum(1).max()), dim=1).values
