"""Predicting files, folders and video into a table."""
