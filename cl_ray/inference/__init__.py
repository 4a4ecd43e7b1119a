"""A store's router and experts as one model."""
