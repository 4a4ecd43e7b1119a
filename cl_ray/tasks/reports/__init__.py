"""From scores to tables, and from tables to files."""
