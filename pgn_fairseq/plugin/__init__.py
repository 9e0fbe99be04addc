"""The only part of the package that imports fairseq. Importing it registers everything."""

from pgn_fairseq.plugin import criterion, model, optimizers, task  # noqa: F401
from pgn_fairseq.plugin.patches import arguments, checkpoints, configs, loading

for change in (arguments, checkpoints, configs, loading):
    change.install()
