"""The one exception that users are meant to read."""


class PgnError(Exception):
    """A fault in the user's files or flags. The message names the place and the remedy."""
