"""Reading and writing users' files as rows. A format's library is imported only when a file needs it."""
