"""Routers pick the expert for a frame."""

from collections.abc import Mapping, Sequence

from cl_ray.config import RouterSettings
from cl_ray.routers.autoencoder import AutoencoderRouter
from cl_ray.routers.base import Router
from cl_ray.routers.statistics import StatisticsRouter
from cl_ray.store import Objects, RouterRecord, Version
from cl_ray.training.jobs import Result, Session

ROUTERS: dict[str, type[Router]] = {"statistics": StatisticsRouter, "autoencoder": AutoencoderRouter}


def load_router(record: RouterRecord, objects: Objects, domains: Mapping[str, Version]) -> Router | None:
    """The router among those of `domains` that have a part. None if none has."""
    digests = {name: version.router_part for name, version in sorted(domains.items())}
    parts = {name: objects.get_tensors(digest) for name, digest in digests.items() if digest}
    return ROUTERS[record.kind](record, objects, parts) if parts else None


def fit_part(session: Session, record: RouterRecord, images: Sequence[str], settings: RouterSettings) -> Result:
    """The job that learns one domain's part."""
    part, facts = ROUTERS[record.kind].fit(record, images, settings, session)
    return {"part": session.store.objects.put_tensors(part), "facts": facts}
