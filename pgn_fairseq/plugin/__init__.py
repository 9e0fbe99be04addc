"""The only part of the package that imports fairseq. Importing it registers everything."""

from pgn_fairseq.plugin import criterion, host, model, optimizers, scorers, task  # noqa: F401

host.install()
