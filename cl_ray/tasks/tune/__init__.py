"""A sweep's space, search, record and report. `distributed.tune` runs its trials."""
