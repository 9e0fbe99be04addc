"""From tables to pairs of texts and prepared folders."""

from pgn_fairseq.tables.reading import read_references, read_texts

__all__ = ["read_references", "read_texts"]
