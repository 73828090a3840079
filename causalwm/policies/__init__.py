"""Soft actor-critic: online, and inside a learned model."""
