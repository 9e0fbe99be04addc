"""The model's equations in plain torch. Every faster path is tested against them.

Tensors are batch-first. B is the batch, S the source length, T the target length, K the beam,
N the number of real target tokens, E the embedding width, H the encoder's width per direction,
D the output width, L the layers, V the vocabulary, C the cases and P the width of a pretrained
encoder's states. A `_mask` is true on real tokens.
"""
