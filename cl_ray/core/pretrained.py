"""Pretrained weights, without a word to the hub about those already here."""

import logging
from collections.abc import Callable
from typing import TypeVar

from huggingface_hub import constants
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from cl_ray.core.errors import ClRayError

_Built = TypeVar("_Built")


def cached_first(build: Callable[[], _Built], name: str) -> _Built:
    """Run `build` offline, and online only if that lacks a file. Left alone, the hub client asks at every load."""
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    users_choice, constants.HF_HUB_OFFLINE = constants.HF_HUB_OFFLINE, True
    try:
        return build()
    except LocalEntryNotFoundError:
        pass
    finally:
        constants.HF_HUB_OFFLINE = users_choice
    try:
        return build()
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise ClRayError(
            f"The pretrained weights of {name} are not in the Hugging Face cache and cannot be downloaded: "
            f"{str(error).splitlines()[0]} Copy the cache (HF_HOME) from a machine that has them."
        ) from error
