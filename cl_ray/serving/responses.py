"""What the API answers."""

import asyncio
import base64
from urllib.parse import quote

import cv2
import numpy as np
from fastapi import Response
from pydantic import BaseModel, ConfigDict

from cl_ray.config import Task
from cl_ray.core.resizing import fit_size, resize
from cl_ray.core.results import Detection, Route
from cl_ray.data import palette
from cl_ray.inference.pictures import draw_detections, png
from cl_ray.serving.messages import Release, Reply, Service

PREVIEW_SIDE = 1920


class Body(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


class PredictionBody(Body):
    domain: str
    """The domain whose expert answered."""
    unknown: bool
    """The frame is unlike every domain."""
    scores: dict[str, float]
    """The distance to each domain; the lowest is the nearest. Empty when the domain was forced."""
    version: str
    """Of the expert that answered."""
    specialists: dict[str, str]
    """The version of each new class."""
    classes: tuple[str, ...]
    """The expert's class names."""
    width: int
    """Of the upright image."""
    height: int
    """Of the upright image."""
    mask: str | None
    """Segmentation: a greyscale PNG in base64, whose values are indices into `classes`."""
    detections: list[Detection] | None
    """Detection: each has `label`, `score`, and `box` as x1, y1, x2, y2 in the image's pixels."""
    preview: str | None = None
    """With `preview=true`: the upright image as a JPEG in base64, at most 1,920 pixels on its longer side."""


class DomainBody(Body):
    name: str
    version: str
    specialists: dict[str, str]
    classes: tuple[str, ...]
    replicas: int
    shared: bool


class DomainsBody(Body):
    task: Task
    """`segmentation` or `detection`."""
    revision: int
    """The store's newest revision that was read."""
    domains: list[DomainBody]
    """Those in service, each with `name`, `version`, `specialists`, `classes`, `replicas`, and whether those
    replicas are `shared` with other domains."""
    starting: list[str]
    """Domains whose live version is starting."""
    problems: dict[str, str]
    """For each domain whose live version cannot start, why."""
    store_problem: str | None
    """Why the store cannot be read at present."""
    colors: dict[str, list[int]]
    """Red, green and blue for each class."""


async def as_json(route: Route, release: Release, answer: Reply, frame: np.ndarray, preview: bool) -> Response:
    body = PredictionBody(
        **vars(route),
        version=release.version,
        specialists=release.specialists,
        classes=release.classes,
        width=frame.shape[1],
        height=frame.shape[0],
        mask=_base64(answer.mask) if answer.mask else None,
        detections=answer.detections,
        preview=_base64(await asyncio.to_thread(_preview, frame)) if preview else None,
    )
    return Response(body.model_dump_json(), media_type="application/json", headers=_headers(route, release))


async def as_png(route: Route, release: Release, answer: Reply, frame: np.ndarray) -> Response:
    """The mask, or the image with its detections drawn."""
    body = answer.mask or await asyncio.to_thread(lambda: png(draw_detections(frame, answer.detections or [])))
    return Response(body, media_type="image/png", headers=_headers(route, release))


def listing(task: Task, service: Service) -> DomainsBody:
    domains = [
        DomainBody(
            name=name,
            version=release.version,
            specialists=release.specialists,
            classes=release.classes,
            replicas=service.replicas[name],
            shared=release.group.domain is None,
        )
        for name, release in service.releases.items()
    ]
    classes = sorted({name for domain in domains for name in domain.classes})
    colors = dict(zip(classes, palette(classes).tolist(), strict=True))
    return DomainsBody.model_validate(vars(service) | {"task": task, "domains": domains, "colors": colors})


def _preview(frame: np.ndarray) -> bytes:
    size = frame.shape[1], frame.shape[0]
    small = resize(frame, fit_size(size, min(max(size), PREVIEW_SIDE)))
    return cv2.imencode(".jpg", cv2.cvtColor(small, cv2.COLOR_RGB2BGR))[1].tobytes()


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _headers(route: Route, release: Release) -> dict[str, str]:
    return {"X-Domain": quote(route.domain), "X-Version": release.version, "X-Unknown": str(route.unknown).lower()}
