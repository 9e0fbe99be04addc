"""Faster forms of the hot spots of `network`, with the same results."""
