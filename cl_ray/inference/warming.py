"""Compiling what has just been learned, so that the first prediction on this machine need not."""

import time
from collections.abc import Collection
from contextlib import suppress

from cl_ray.core.errors import ClRayError
from cl_ray.core.hardware import Hardware, has_gpu_driver
from cl_ray.graphs.runtimes import choose_runtime
from cl_ray.inference.model import Model
from cl_ray.store import StoreLocation

MOST_SECONDS = 15
"""A new class changes every domain's graph, and a store may have fifty."""


def compile_ahead(store: StoreLocation, published: Collection[str]) -> None:
    """`published` names domains and classes. Whatever goes wrong here is for `predict` to report."""
    deadline = time.monotonic() + MOST_SECONDS
    with suppress(ClRayError):
        if has_gpu_driver() or not choose_runtime(Hardware("cpu")):
            return
        model = Model(store, device="cpu")
        changes_all = any(name in model.new_classes for name in published)
        for domain in model.domains:
            if (changes_all or domain in published) and time.monotonic() < deadline:
                model.expert(domain)
