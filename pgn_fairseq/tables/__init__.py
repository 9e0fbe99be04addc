"""Users' files as rows, in and out. A format's library is imported only when a file needs it."""
