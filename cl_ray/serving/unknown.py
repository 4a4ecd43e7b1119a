"""A bounded sample of the frames that are unlike every domain: the start of the next one's dataset."""

import logging
import random
import threading
import zlib

import numpy as np

from cl_ray.core.errors import ClRayError
from cl_ray.inference.pictures import png
from cl_ray.io.writing import write

logger = logging.getLogger("ray.serve")


class UnknownSample:
    """A frame's contents choose one of `limit` file names, so the bound holds over routers and restarts, and a frame
    that is sent twice is kept once."""

    def __init__(self, folder: str, limit: int) -> None:
        self._folder, self._limit = folder, limit
        self._seen = 0
        self._writing = threading.Lock()

    def offer(self, frame: np.ndarray) -> None:
        """Later frames are ever less likely to be taken, so the sample spans the traffic and costs ever less."""
        self._seen += 1
        if random.random() * self._seen >= self._limit or not self._writing.acquire(blocking=False):
            return
        try:
            # Pixels alone are kept: a photo's metadata may say where and by whom it was taken.
            write(f"{self._folder}/unknown-{zlib.crc32(frame.data) % self._limit:06d}.png", png(frame))
        except ClRayError as error:
            logger.warning(f"An unknown frame was not saved: {error}")
        finally:
            self._writing.release()
