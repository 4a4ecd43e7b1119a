"""The HTTP API."""

import asyncio
import time
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import BaseModel, ConfigDict, Field
from starlette.background import BackgroundTask

from cl_ray.core.errors import choices
from cl_ray.core.results import Route
from cl_ray.serving import pages, responses
from cl_ray.serving.refusals import CLIENT_LEFT, Unavailable, refusal
from cl_ray.serving.router import RouterReplica
from cl_ray.serving.routing_table import RoutingTable
from cl_ray.serving.unknown import UnknownSample

_FILE = {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": _FILE}, "required": ["file"]}
_UPLOAD = {"required": True, "content": {"image/*": {"schema": _FILE}, "multipart/form-data": {"schema": _FORM}}}
_STATUSES: dict[int | str, dict[str, Any]] = {
    200: {"model": responses.PredictionBody, "description": "The prediction.", "content": {"image/png": {}}},
    400: {"description": "The body is empty, damaged or no image."},
    401: {"description": "The API key is missing or wrong."},
    404: {"description": "No such domain is in service."},
    408: {"description": "The body arrived too slowly."},
    413: {"description": "The body has too many bytes, or the image too many pixels."},
    422: {
        "description": "A query parameter is unknown or out of range. `detail` lists each one, with `loc` and `msg`."
    },
    503: {"description": "The server is busy, out of time or shutting down. Try again after Retry-After seconds."},
}
Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class PredictQuery(BaseModel):
    model_config = ConfigDict(extra="forbid")

    domain: str | None = Field(None, max_length=64, description="Skip the router, and ask this domain's expert.")
    camera: str | None = Field(None, max_length=256, description="A stream's id, to keep its domain from flickering.")
    confidence: float | None = Field(None, ge=0, le=1, description="Detection: replaces the score thresholds.")
    preview: bool = Field(False, description="Add the upright image to the answer, to draw the prediction on.")


def create_api(router: RouterReplica) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from other hosts.
    api = FastAPI(title="cl-ray", docs_url=None, redoc_url=None)
    settings = router.settings
    sample = UnknownSample(settings.save_unknown, settings.save_unknown_limit) if settings.save_unknown else None

    async def authorize(request: Request, bearer: Bearer) -> None:
        if not router.access.allows(bearer.credentials if bearer else request.headers.get("x-api-key", "")):
            cause = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})

    private = [Depends(authorize)]

    @api.post("/v1/predict", dependencies=private, responses=_STATUSES, openapi_extra={"requestBody": _UPLOAD})
    async def predict(request: Request, options: Annotated[PredictQuery, Query()]) -> Response:
        """Send an image as the body, or as the multipart field `file`. With `Accept: image/png`, the answer is the
        mask itself, or the image with its detections drawn."""
        started, domain, status = time.monotonic(), "", CLIENT_LEFT
        try:
            # Before the body too, so that a request that cannot be answered costs little.
            router.require_ready()
            router.require_room()
            _require_domain(router.table, options.domain)
            upload = await router.uploads.read(request)
            with router.admit() as table:
                _require_domain(table, options.domain)
                async with asyncio.timeout(settings.timeout), router.decoded(upload) as frame:
                    forced = options.domain
                    route = Route(forced) if forced else await router.route(table, frame, options.camera)
                    domain = route.domain
                    answer = await router.ask(table, domain, frame, options.confidence)
                    if _wants_png(request):
                        response = await responses.as_png(route, table.releases[domain], answer, frame)
                    else:
                        response = await responses.as_json(
                            route, table.releases[domain], answer, frame, options.preview
                        )
            if sample and route.unknown:
                response.background = BackgroundTask(sample.offer, frame)
            status = 200
            return response
        except Exception as error:
            response = refusal(error)
            status = response.status_code
            return response
        finally:
            router.metrics.answered(domain, status, time.monotonic() - started)

    @api.get("/v1/domains", dependencies=private)
    async def domains() -> responses.DomainsBody:
        """The experts in service, and those that are starting or cannot."""
        return responses.listing(router.table.task, router.service)

    @api.get("/healthz")
    async def health() -> dict[str, str]:
        """Readiness: 200 while an expert is in service, and 503 without one or during a shutdown. Needs no key."""
        router.require_ready()
        return {"status": "ready"}

    @api.get("/metrics", dependencies=private, response_class=Response)
    async def metrics() -> Response:
        """Prometheus metrics by domain: requests, latency, replicas and the share of unknown frames."""
        text = router.metrics.exposition(router.other_metrics, router.service)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    pages.add_to(api, needs_key=not router.access.allows(""))
    return api


def _require_domain(table: RoutingTable, forced: str | None) -> None:
    if forced is not None and forced not in table.releases:
        raise HTTPException(404, f"No domain {forced!r} is in service. {choices(forced, table.releases)}")
    if not table.releases:
        raise Unavailable("No expert is in service. /v1/domains says why.")


def _wants_png(request: Request) -> bool:
    accepted = request.headers.get("accept", "").lower()
    return "image/png" in accepted and "application/json" not in accepted
