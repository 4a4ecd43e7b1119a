"""From a request to an image's bytes, within the limits."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.types import Message

from cl_ray.config.serve import ServeSettings
from cl_ray.core.errors import DataError
from cl_ray.data.images import opened
from cl_ray.io.files import TooLarge
from cl_ray.serving.refusals import Unavailable


class Upload(NamedTuple):
    content: bytes
    pixels: int


class Uploads:
    """Bodies that are arriving. They have places of their own, apart from the predictions'. When those are full, the
    body that has been silent for longest gives way, so stalled clients can never keep others out."""

    def __init__(self, settings: ServeSettings) -> None:
        self._settings = settings
        self._deadlines: OrderedDict[asyncio.Timeout, None] = OrderedDict()
        """Of each upload that has a place, from the longest silent to the last heard."""

    @property
    def in_progress(self) -> int:
        return len(self._deadlines)

    async def read(self, request: Request) -> Upload:
        """The body, or its multipart field `file`. The image's header is checked, and nothing is decoded."""
        content = await self._receive(request)
        with opened(content, "The upload", self._settings.max_pixels) as (_, header):
            return Upload(content, header.size[0] * header.size[1])

    async def _receive(self, request: Request) -> bytes:
        deadline = asyncio.timeout(self._settings.timeout)

        def heard() -> None:
            if deadline in self._deadlines:
                self._deadlines.move_to_end(deadline)

        limited = _limited(request, self._settings.max_body_bytes, heard)
        try:
            async with deadline:
                self._make_room()
                self._deadlines[deadline] = None
                return await _content(limited)
        except TimeoutError:
            if deadline not in self._deadlines:
                raise Unavailable("Too many bodies are arriving at once, and this one had stalled.") from None
            raise HTTPException(408, f"The body did not arrive within {self._settings.timeout:g} seconds.") from None
        finally:
            self._deadlines.pop(deadline, None)

    def _make_room(self) -> None:
        if self.in_progress >= self._settings.max_uploads:
            stalled, _ = self._deadlines.popitem(last=False)
            if not stalled.expired():
                stalled.reschedule(0)


async def _content(request: Request) -> bytes:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await request.body()
    async with request.form(max_files=1, max_fields=8) as form:
        if not isinstance(file := form.get("file"), UploadFile):
            raise DataError("The form has no file in the field `file`. With curl, use -F file=@frame.jpg.")
        return await file.read()


def _limited(request: Request, limit: int, heard: Callable[[], None]) -> Request:
    """A body need not declare its length, so it is also counted as it comes."""
    refusal = f"The body is larger than the limit of {limit:,} bytes."
    if int(request.headers.get("content-length", 0)) > limit:
        raise TooLarge(refusal)
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        heard()
        received += len(message.get("body", b""))
        if received > limit:
            raise TooLarge(refusal)
        return message

    return Request(request.scope, receive)
