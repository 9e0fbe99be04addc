"""The model's equations in plain torch. Every faster path is tested against them.

`paper.py` is the network of See, Liu and Manning (2017) and nothing else. It uses `attention.py`,
`copying.py` and `operators.py`. `additions.py` adds to it the parts that `pgn_gru` has. `loss.py` trains
either network, and `prediction.py` decodes with either.

Tensors are batch-first, and their shapes use the same letters everywhere:

    B  sources in a batch      S  source length           T  target length        K  beam
    N  real target tokens      E  embedding width         H  encoder width per direction
    A  attention width         D  output width            L  layers               V  vocabulary
    C  letter cases            P  width of a pretrained encoder's states

A `_mask` is true on real tokens, and false on padding.
"""
