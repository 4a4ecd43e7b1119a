"""Continual learning for road-scene perception, on Ray."""
