"""The pointer-generator network with coverage, as a fairseq plugin."""

__version__ = "0.1.0"
