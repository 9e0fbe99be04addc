"""The one path from text to text, whichever command or back end it runs in."""
