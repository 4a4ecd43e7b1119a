"""Which methods are compared."""

from cl_ray.config.base import Settings


class CompareSettings(Settings):
    seeds: tuple[int, ...] = (0,)
    """Each method runs once per seed."""
