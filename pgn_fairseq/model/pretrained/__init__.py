"""What a model takes from pretrained ones: word vectors, and the states of a frozen encoder."""
