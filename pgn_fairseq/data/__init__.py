"""From users' files to training pairs, and the defaults that those pairs decide."""
