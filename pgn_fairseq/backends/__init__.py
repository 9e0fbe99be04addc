"""The stored forms of a model, and the steppers that run them for the search."""
