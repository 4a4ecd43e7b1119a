"""A package, so that the shared server stops when these tests end."""
