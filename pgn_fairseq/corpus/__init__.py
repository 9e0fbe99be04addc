"""From users' files to texts, pairs of texts and prepared folders."""

from pgn_fairseq.corpus.texts import read_references, read_texts

__all__ = ["read_references", "read_texts"]
