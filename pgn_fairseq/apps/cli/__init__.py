"""The `pgn` command."""
