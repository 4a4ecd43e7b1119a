"""Prediction over files: in this process when there is little to do, and through Ray Data when there is much."""

import json
import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

from cl_ray.config import Resources, validate
from cl_ray.core.errors import ClRayError
from cl_ray.data.frames import is_stream
from cl_ray.distributed.capacity import Capacity, Share
from cl_ray.distributed.runtime import connect
from cl_ray.distributed.visibility import require_shared
from cl_ray.io import files
from cl_ray.store import Store, StoreLocation
from cl_ray.tasks.predict.batch import Advance, Run, Summary
from cl_ray.tasks.predict.inputs import Input, PredictOptions
from cl_ray.tasks.predict.outputs import Outputs

LARGE = 512
"""Frames. Fewer are done before Ray's workers would have loaded the model."""
CPUS_PER_WORKER = 4
"""Each worker holds a copy of the experts, so there are fewer of them than cores."""


def predict(
    store: StoreLocation,
    source: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    coco: bool = False,
    address: str | None = None,
    ray: bool | None = None,
    progress: bool = True,
    **options: Any,
) -> Summary:
    """Predict an image, a video, a stream or a folder into a table. A rerun does only what is left.

    Args:
        store: The store's folder or URI.
        source: A file, a folder, a zip file, a URI or a stream's URL.
        out: A folder or URI for predictions.parquet, and for any masks, pictures and videos.
        coco: Also write the boxes as coco.json.
        address: A Ray cluster to run on.
        ray: Whether to use Ray Data. Default: for an `address` or a large input.
        progress: Show progress on standard error.
        **options: Those of `cl-ray predict`, such as `pictures=True`, `track=True` or `confidence=0.5`.

    Returns:
        The table's location, and counts of files, frames, domains and errors.

    Example:
        >>> cl_ray.predict("runs/traffic", "crossing.mp4", out="predictions", track=True).frames
    """
    run = Run(store, source, Outputs(files.locate(out)), validate(PredictOptions, options), coco)
    if is_stream(run.source) and (ray or address):
        raise ClRayError("A stream is predicted in this process. To run that on a cluster, use `cl-ray submit`.")

    def work(chunks: list[list[Input]], advance: Advance) -> Iterator[tuple[Sequence[Input], str]]:
        large = len(chunks) > 1 and sum(each.frames for chunk in chunks for each in chunk) >= LARGE
        on_ray = bool(address or large) if ray is None else ray
        return _on_ray(run, chunks, advance, address) if on_ray else run.here(chunks, advance)

    return run.execute(work, progress)


class Predictor:
    """Reads, routes, batches by expert and writes, all in one actor: pixels never cross the object store."""

    def __init__(self, store: str, outputs: Outputs, options: PredictOptions, share: Share) -> None:
        self.arguments, self.share = (store, outputs, options), share
        self.pipeline: Any = None

    def __call__(self, item: dict[str, Any]) -> dict[str, Any]:
        from cl_ray.distributed.worker import claim_hardware
        from cl_ray.tasks.predict.pipeline import Pipeline

        frames: list[int] = []
        try:
            if not self.pipeline:
                claim_hardware(self.share)
                self.pipeline = Pipeline(*self.arguments)
            part, error = self.pipeline.run([Input(*each) for each in json.loads(item["chunk"])], frames.append), ""
        except (ClRayError, OSError) as failure:  # Raised, it would reach the user inside Ray's traceback.
            part, error = "", str(failure)
        return {"index": item["index"], "part": part, "frames": len(frames), "error": error}


def _on_ray(
    run: Run, chunks: list[list[Input]], advance: Advance, address: str | None
) -> Iterator[tuple[Sequence[Input], str]]:
    with connect(address):
        from ray.exceptions import RayError

        require_shared([Store(run.store).location, chunks[0][0].location], [run.outputs.root])
        try:
            for done in _dataset(run, chunks).iter_rows():
                if done["error"]:
                    raise ClRayError(done["error"])
                advance(done["frames"])
                yield chunks[done["index"]], done["part"]
        except RayError as error:
            raise ClRayError(f"A worker failed. The same command does what is left.\n{error}") from error


def _dataset(run: Run, chunks: list[list[Input]]) -> Any:
    import ray.data

    # Ray Data reports on its own, in bars and log lines, unless told.
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    # A video is one task, and Ray Data takes half an hour without a finished task for a hang.
    context.execution_no_progress_timeout_s = -1
    capacity = Capacity.of_cluster()
    cpus = sum(node.cpus for node in capacity.nodes)
    wanted = int(min(len(chunks), max(2, len(capacity.nodes), cpus // CPUS_PER_WORKER)))
    share = capacity.share(Resources(), wanted, wanted)
    items = [{"index": index, "chunk": json.dumps(chunk)} for index, chunk in enumerate(chunks)]
    with warnings.catch_warnings(action="ignore"):  # `max_restarts` is deprecated, and has no successor yet.
        return ray.data.from_items(items, override_num_blocks=len(items)).map(
            Predictor,
            fn_constructor_args=(run.store, run.outputs, run.options, share),
            compute=ray.data.ActorPoolStrategy(size=max(1, min(wanted, capacity.room(share)))),
            num_cpus=share.cpus,
            num_gpus=share.gpus,
            # Restarts are for lost nodes. On one machine they would repeat a crash for ever, and Ray warns about them.
            max_restarts=-1 if len(capacity.nodes) > 1 else 0,
        )
