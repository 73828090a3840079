"""Scores of learned models, and the figures of the experiments."""
