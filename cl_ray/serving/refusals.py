"""Every way in which a request can fail, as a status and a cause."""

import logging

from fastapi import Response
from fastapi.responses import JSONResponse
from ray.exceptions import RayActorError, RayTaskError
from ray.serve.exceptions import RayServeException
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from cl_ray.core.errors import DataError, StoreError
from cl_ray.io.files import TooLarge

RETRY_SECONDS = 1
CLIENT_LEFT = 499

logger = logging.getLogger("ray.serve")


class Unavailable(HTTPException):
    def __init__(self, cause: str) -> None:
        super().__init__(503, cause, {"Retry-After": str(RETRY_SECONDS)})


def refusal(error: Exception) -> Response:
    explained = _explain(error)
    return JSONResponse({"detail": explained.detail}, explained.status_code, explained.headers)


def _explain(error: Exception) -> HTTPException:
    match error.cause if isinstance(error, RayTaskError) else error:
        case HTTPException() as own:
            return own
        case DataError() as cause:
            return HTTPException(413 if isinstance(cause, TooLarge) else 400, str(cause))
        case StoreError() as cause:
            return Unavailable(str(cause))
        case ClientDisconnect():
            return HTTPException(CLIENT_LEFT, "The client left before it had sent the body.")
        case TimeoutError():
            return Unavailable("No answer came within the time limit.")
        case RayActorError() | RayServeException():
            return Unavailable("The expert cannot be reached.")
    logger.error("A prediction failed.", exc_info=error)
    return HTTPException(500, "The prediction failed. The server's log has the cause.")
