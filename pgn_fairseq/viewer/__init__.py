"""A trace of one decoding, and the page that shows it."""
