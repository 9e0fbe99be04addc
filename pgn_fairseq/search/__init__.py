"""Beam search over extended ids."""
