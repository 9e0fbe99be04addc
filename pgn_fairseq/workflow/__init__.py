"""`pgn train`: from pairs to a tuned, exported model and a report on it."""
