"""The one exception that users are meant to read."""


class PgnError(Exception):
    """A fault in the user's files or flags. The message names the place and the remedy."""


def first_line(error: Exception) -> str:
    """The gist of a library's error, to quote in one of ours. The rest is usually a trace."""
    return str(error).strip().partition("\n")[0]
