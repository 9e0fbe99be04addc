"""Changes to the training pairs that teach the model more than the pairs alone would."""
