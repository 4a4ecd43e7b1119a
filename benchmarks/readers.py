"""Processor time to open each tool's export at two sizes, and to refuse one past its limit under a cap on memory.

python -m benchmarks.readers [--images 20000]
"""

import argparse
import multiprocessing
import pkgutil
import resource
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from cl_ray.config import DataSpec, Task
from cl_ray.core.errors import DataError
from cl_ray.data import check_dataset, open_dataset
from cl_ray.data.formats import FORMATS
from cl_ray.data.text import MAX_JSON_BYTES
from tests.data import exports
from tests.data.layouts import encoded, write

MEMORY_CAP = 2**30
FRAMES_PER_FOLDER = 20
WRITERS: dict[Task, tuple[Callable, ...]] = {
    "detection": (exports.cvat_yolo, exports.cvat, exports.label_studio, exports.labelme, exports.kitti),
    "segmentation": (
        *(exports.cvat_ultralytics_polygons, exports.coco_polygons, exports.cvat_brush, exports.label_studio_brush),
        *(exports.label_studio_pictures, exports.cvat_masks, exports.mapillary),
    ),
}


class Frame(exports.Frame):
    """All frames share their pixels, which are encoded once."""

    _plain = exports.Frame("", "train", [(0, 2, 2, 20, 12), (1, 24, 4, 30, 10)])
    image, mask = encoded(_plain.image), _plain.mask


def write_export(root: Path, writer: Callable, count: int) -> list[str]:
    """Many folders hold the same file names, which is the hardest case for matching. Returns the label files."""
    mark = "-" if writer is exports.mapillary else "/"
    names = (f"drive {n // FRAMES_PER_FOLDER}{mark}frame_{n % FRAMES_PER_FOLDER}" for n in range(count))
    frames = [Frame(name, "train" if n % 5 else "val", Frame._plain.boxes) for n, name in enumerate(names)]
    images, labels = writer(frames, {"train": "Train", "val": "Validation"})
    pictures: dict[bytes, bytes] = {}
    for path, content in labels.items():
        if isinstance(content, np.ndarray):
            labels[path] = pictures.get(content.tobytes()) or pictures.setdefault(content.tobytes(), encoded(content))
    write(root, images | labels)
    return list(labels)


def time_opening(root: str, task: Task) -> tuple[int, float]:
    start = time.process_time()
    dataset = open_dataset(DataSpec(data=root), task)
    return len(dataset.train) + len(dataset.val), time.process_time() - start


def time_refusal(root: str, task: Task) -> tuple[bool, float]:
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    start = time.process_time()
    try:
        check_dataset(open_dataset(DataSpec(data=root), task)).raise_errors()
    except DataError as error:
        return "the limit is" in str(error), time.process_time() - start
    return False, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=20_000)
    largest = parser.parse_args().images
    for target in FORMATS.values():  # So that importing them is not timed.
        pkgutil.resolve_name(f"cl_ray.data.formats.{target}")
    cases = [(task, writer) for task in WRITERS for writer in WRITERS[task]]
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        for task, writer in cases:
            seconds = []
            for count in (largest // 10, largest):
                with tempfile.TemporaryDirectory() as root:
                    write_export(Path(root), writer, count)
                    listed, taken = pool.apply(time_opening, (root, task))
                    assert listed == count
                    seconds.append(taken)
            with tempfile.TemporaryDirectory() as root:
                with open(Path(root, write_export(Path(root), writer, 10)[0]), "ab") as file:
                    file.truncate(2 * MAX_JSON_BYTES)
                refused, taken = pool.apply(time_refusal, (root, task))
            growth = f"{seconds[0]:5.2f} s, {seconds[1]:5.2f} s (x{seconds[1] / seconds[0]:4.1f})"
            outcome = "refused" if refused else "NOT refused"
            print(f"{writer.__name__:26} {growth}; a 2 GiB file {outcome} in {taken:.2f} s", flush=True)


if __name__ == "__main__":
    main()
