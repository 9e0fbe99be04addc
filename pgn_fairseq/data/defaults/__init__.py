"""What the training pairs decide: the kind of job, the tokenizer, and how a model reads and writes."""
