"""Prediction over files: in this process when there is little to do, and through Ray Data when there is much."""

import json
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from cl_ray.config import Resources, validate
from cl_ray.core.errors import ClRayError, OutOfGpuMemory
from cl_ray.core.hardware import is_out_of_memory
from cl_ray.data.frames import is_stream
from cl_ray.distributed.capacity import Share
from cl_ray.distributed.nodes import provide
from cl_ray.distributed.pools import actors_wanted, map_chunks
from cl_ray.distributed.runtime import connect
from cl_ray.distributed.visibility import require_shared
from cl_ray.io import files
from cl_ray.store import Store, StoreLocation
from cl_ray.tasks.predict.batch import Advance, Run, Summary
from cl_ray.tasks.predict.inputs import Input, PredictOptions
from cl_ray.tasks.predict.outputs import Outputs

LARGE = 512
"""Frames. Fewer are done before Ray's workers would have loaded the model."""


def predict(
    store: StoreLocation,
    source: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    coco: bool = False,
    address: str | None = None,
    ray: bool | None = None,
    gpus: float | None = None,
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
        ray: Whether to use Ray Data. Default: for an `address`, `gpus` or a large input.
        gpus: GPUs for each Ray worker. Default: an equal share, if the live nodes have any.
        progress: Show progress on standard error.
        **options: Those of `cl-ray predict`, such as `pictures=True`, `track=True` or `confidence=0.5`.

    Returns:
        The table's location, and counts of files, frames, domains and errors.

    Example:
        >>> cl_ray.predict("runs/traffic", "crossing.mp4", out="predictions", track=True).frames
    """
    run = Run(store, source, Outputs(files.locate(out)), validate(PredictOptions, options), coco)
    asked = validate(Resources, {"gpus": gpus})
    if is_stream(run.source) and (ray or address or gpus):
        raise ClRayError(
            "A stream is predicted in this process, so leave out --ray, --address and --gpus. "
            "To run it on a cluster, use `cl-ray submit`."
        )

    def work(chunks: list[list[Input]], advance: Advance) -> Iterator[tuple[Sequence[Input], str]]:
        large = len(chunks) > 1 and sum(each.frames for chunk in chunks for each in chunk) >= LARGE
        large &= sys.platform != "win32"  # cl-ray cannot start its own Ray there.
        on_ray = bool(address or large or gpus) if ray is None else ray
        if on_ray:
            return _on_ray(run, chunks, advance, address, asked, progress)
        return run.here(chunks, advance, on_cpu=gpus == 0)

    return run.execute(work, progress)


class Predictor:
    """Reads, routes, batches by expert and writes, all in one actor: pixels never cross the object store."""

    def __init__(self, store: str, outputs: Outputs, options: PredictOptions, share: Share) -> None:
        self.arguments, self.share = (store, outputs, options), share
        self.pipeline: Any = None

    def __call__(self, item: dict[str, Any]) -> list[dict[str, Any]]:
        from cl_ray.distributed.worker import claim_hardware
        from cl_ray.tasks.predict.pipeline import Pipeline

        frames: list[int] = []
        done = {"index": item["index"], "part": "", "error": "", "out_of_memory": False}
        try:
            if not self.pipeline:
                self.pipeline = Pipeline(*self.arguments, claim_hardware(self.share, "--gpus", with_torch=False))
            done["part"] = self.pipeline.run([Input(*each) for each in json.loads(item["chunk"])], frames.append)
        except (ClRayError, OSError) as failure:  # Raised, it would reach the user inside Ray's traceback.
            done["error"] = str(failure)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            done["out_of_memory"] = True
        return [{**done, "frames": len(frames)}]


def _on_ray(
    run: Run, chunks: list[list[Input]], advance: Advance, address: str | None, asked: Resources, progress: bool
) -> Iterator[tuple[Sequence[Input], str]]:
    with connect(address):
        from ray.exceptions import RayError

        capacity = provide(asked, 1, progress)
        require_shared([Store(run.store).location, chunks[0][0].location], [run.outputs.root])
        while chunks:
            wanted = actors_wanted(capacity, len(chunks))
            share, too_large = capacity.share(asked, wanted), []
            arguments = (run.store, run.outputs, run.options, share)
            try:
                for done in map_chunks(Predictor, arguments, chunks, capacity, share, wanted).iter_rows():
                    if done["error"]:
                        raise ClRayError(done["error"])
                    if done["out_of_memory"] and share.gpus >= 1:
                        raise OutOfGpuMemory("These frames do not fit in a GPU's memory. Shrink them, or use --gpus=0.")
                    if done["out_of_memory"]:
                        too_large.append(chunks[done["index"]])
                    else:
                        advance(done["frames"])
                        yield chunks[done["index"]], done["part"]
            except RayError as error:
                raise ClRayError(f"A worker failed. The same command does what is left.\n{error}") from error
            chunks, asked = too_large, Resources(gpus=1)
