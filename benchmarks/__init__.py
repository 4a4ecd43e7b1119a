"""The product beside fair, plain baselines: `python -m benchmarks --help`."""
