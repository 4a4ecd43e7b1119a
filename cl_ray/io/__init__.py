"""Locations, archives, the cache, YAML and atomic writes."""
