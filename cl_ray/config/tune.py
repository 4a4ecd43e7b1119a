"""What a sweep searches."""

from cl_ray.config.base import Settings


class TuneSettings(Settings):
    trials: int = 12
    """How many settings are tried."""
