"""The only part of the package that imports fairseq. Importing it registers everything."""

from pgn_fairseq.plugin import criterion, model, optimizers, scorers, task  # noqa: F401
from pgn_fairseq.plugin.host import arguments, checkpoints, configs, hub, loading, lock

for change in (arguments, checkpoints, configs, hub, loading, lock):
    change.install()
