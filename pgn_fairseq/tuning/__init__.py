"""`pgn tune`: fitting the search and the confidence to validation data."""
