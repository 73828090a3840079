"""Eligibility traces as PyTorch optimizers, and the agents built on them.

Shapes: P population (always first), T time, D observation size, A actions.
"""
