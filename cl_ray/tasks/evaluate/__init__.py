"""Scoring a store as it is used: through its router, on frames that it has not learned from."""
