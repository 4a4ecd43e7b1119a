"""The training loop, its batches, schedule and checkpoints, and the jobs that run it."""
