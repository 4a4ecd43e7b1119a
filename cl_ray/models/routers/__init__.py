"""Routers pick the expert for a frame."""

import pkgutil
from collections.abc import Mapping

from cl_ray.core.hardware import Hardware
from cl_ray.graphs.runtimes import Runtime
from cl_ray.models.routers.base import Router
from cl_ray.store import Objects, RouterRecord

ROUTERS = {"statistics": "statistics:StatisticsRouter", "autoencoder": "autoencoder:AutoencoderRouter"}


def router_class(kind: str) -> type[Router]:
    """Imported when needed, so that the default router can run without torch."""
    return pkgutil.resolve_name(f"{__name__}.{ROUTERS[kind]}")


def load_router(
    record: RouterRecord,
    objects: Objects,
    parts: Mapping[str, str | None],
    hardware: Hardware,
    runtime: Runtime | None = None,
) -> Router | None:
    """`parts` holds the digest of each domain's part. The router is among those that have one; None if none has."""
    loaded = {name: objects.get_arrays(digest) for name, digest in sorted(parts.items()) if digest}
    return router_class(record.kind)(record, objects, loaded, hardware, runtime) if loaded else None
