"""What a model is: its settings, the rules for their defaults, and the versions of its stored forms."""
