"""From a request to an image's bytes, within the limits."""

import asyncio

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.types import Message

from cl_ray.config.serve import ServeSettings
from cl_ray.core.errors import DataError
from cl_ray.data.images import opened
from cl_ray.io.files import TooLarge


async def read_upload(request: Request, settings: ServeSettings) -> bytes:
    """The body, or its multipart field `file`. The image's header is checked, and nothing is decoded."""
    try:
        async with asyncio.timeout(settings.timeout):
            image = await _content(_limited(request, settings.max_body_bytes))
    except TimeoutError:
        raise HTTPException(408, f"The body did not arrive within {settings.timeout:g} seconds.") from None
    with opened(image, "The image", settings.max_pixels):
        return image


async def _content(request: Request) -> bytes:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await request.body()
    async with request.form(max_files=1, max_fields=8) as form:
        if not isinstance(file := form.get("file"), UploadFile):
            raise DataError("The form has no file in the field `file`. With curl, use -F file=@frame.jpg.")
        return await file.read()


def _limited(request: Request, limit: int) -> Request:
    """A body need not declare its length, so it is also counted as it comes."""
    refusal = f"The body is larger than the limit of {limit:,} bytes."
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLarge(refusal)
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > limit:
            raise TooLarge(refusal)
        return message

    return Request(request.scope, receive)
