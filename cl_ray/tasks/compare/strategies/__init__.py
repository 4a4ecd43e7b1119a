"""Baselines that change what the one training loop minimises, or what it is fed."""
