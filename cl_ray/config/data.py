"""How a dataset is read."""

from cl_ray.config.base import DataLocation, Settings


class DataOptions(Settings):
    format: str | None = None
    """The dataset's layout, where it cannot be recognised."""
    classes: tuple[str, ...] | None = None
    """Class names in index order. A dataset that names its classes needs none."""
    ignore: tuple[int, ...] | None = None
    """Mask values that mark unlabelled pixels."""


class DataSpec(DataOptions):
    data: DataLocation
    """A folder or URI."""
