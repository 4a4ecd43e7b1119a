"""Routers pick the expert for a frame."""

from collections.abc import Mapping

from cl_ray.core.hardware import Hardware
from cl_ray.models.routers.autoencoder import AutoencoderRouter
from cl_ray.models.routers.base import Router
from cl_ray.models.routers.statistics import StatisticsRouter
from cl_ray.store import Objects, RouterRecord

ROUTERS: dict[str, type[Router]] = {"statistics": StatisticsRouter, "autoencoder": AutoencoderRouter}


def load_router(
    record: RouterRecord, objects: Objects, parts: Mapping[str, str | None], hardware: Hardware
) -> Router | None:
    """`parts` holds the digest of each domain's part. The router is among those that have one; None if none has."""
    loaded = {name: objects.get_tensors(digest) for name, digest in sorted(parts.items()) if digest}
    return ROUTERS[record.kind](record, objects, loaded, hardware) if loaded else None
