"""What users run: the `pgn` command, and the training, tuning and serving behind it."""
