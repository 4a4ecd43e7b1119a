"""Ray Serve: routers in front of an application for each group of experts, kept in step with the store by a reconciler.

Importing this does not import Ray, which reads its network settings from the environment as it loads.
"""

from typing import TYPE_CHECKING, Any

import cl_ray.distributed  # noqa: F401  (keeps Ray from reporting home)
from cl_ray.config import validate
from cl_ray.config.base import Location
from cl_ray.config.serve import ServeSettings

if TYPE_CHECKING:
    from ray.serve import Application


class Arguments(ServeSettings):
    store: Location
    """A folder or URI that every node can read."""


def build(args: dict[str, Any]) -> "Application":
    """The application builder for a Serve config file. `args` are `store` and any of the serve settings."""
    arguments = validate(Arguments, args)
    from cl_ray.serving.application import bind

    return bind(arguments.store, arguments)
