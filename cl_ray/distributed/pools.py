"""A pool of actors that works through chunks of files, on Ray Data."""

import json
import logging
import warnings
from collections.abc import Sequence
from typing import Any

from cl_ray.distributed.capacity import Capacity, Share

CPUS_PER_ACTOR = 4
"""Each actor holds a copy of the networks, so there are fewer of them than cores."""


def actors_wanted(capacity: Capacity, chunks: int) -> int:
    return int(min(chunks, max(2, len(capacity.nodes), capacity.cpus // CPUS_PER_ACTOR)))


def map_chunks(
    actor: type, arguments: tuple, chunks: Sequence[Any], capacity: Capacity, share: Share, wanted: int
) -> Any:
    """A dataset of the rows that `actor(*arguments)` gives for each `{"index": number, "chunk": JSON}`."""
    import ray.data

    # Ray Data reports on its own, in bars and log lines, unless told.
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    # A video is one task, and Ray Data takes half an hour without a finished task for a hang.
    context.execution_no_progress_timeout_s = -1
    size = max(1, min(wanted, capacity.room(share)))
    most = min(len(chunks), capacity.most_at_once(share)) if capacity.autoscales else size
    items = [{"index": index, "chunk": json.dumps(chunk)} for index, chunk in enumerate(chunks)]
    with warnings.catch_warnings(action="ignore"):  # `max_restarts` is deprecated, and has no successor yet.
        return ray.data.from_items(items, override_num_blocks=len(items)).flat_map(
            actor,
            fn_constructor_args=arguments,
            compute=ray.data.ActorPoolStrategy(min_size=size, max_size=most),
            num_cpus=share.cpus,
            num_gpus=share.gpus,
            # Restarts are for lost nodes. On one machine they would repeat a crash for ever, and Ray warns about them.
            max_restarts=-1 if len(capacity.nodes) > 1 else 0,
        )
