"""The one search: beams, sampling, prefixes and forced scoring, over any stepper."""
