"""What each job may take of a machine or cluster."""

from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from cl_ray.config.base import Settings


class Resources(Settings):
    workers: PositiveInt = 1
    """Workers per expert. More than one trains it with DDP."""
    cpus: PositiveFloat | None = None
    """CPUs per worker. Default: an equal share of the cluster."""
    gpus: NonNegativeFloat | None = None
    """GPUs per worker, such as 0.25. Default: an equal share, if there are any."""
    retries: NonNegativeInt = 3
    """Restarts from the checkpoint after a lost worker or node."""
    wait_seconds: NonNegativeFloat = 1800
    """How long a job waits for an autoscaler to start a node that it fits."""
    checkpoint_seconds: NonNegativeFloat = 20
    """The time between checkpoints."""
