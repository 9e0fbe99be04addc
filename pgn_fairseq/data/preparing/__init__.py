"""`pgn prepare`: from users' files to pairs of texts, and from those to a prepared folder."""
