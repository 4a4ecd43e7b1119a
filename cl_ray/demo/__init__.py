"""The demo, on generated street scenes."""
