"""Reading and writing users' files as rows."""
