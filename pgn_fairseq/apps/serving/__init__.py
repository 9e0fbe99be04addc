"""`pgn serve`: a model behind HTTP."""
