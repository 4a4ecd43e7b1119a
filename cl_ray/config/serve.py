"""How a store is served."""

from cl_ray.config.base import Settings


class ServeSettings(Settings):
    host: str = "127.0.0.1"
    """Any address but loopback needs an API key."""
