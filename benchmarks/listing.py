"""Time and memory to list a generated dataset of SHIFT's size, and of a tenth of it.

python benchmarks/listing.py [--frames 150000]
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
import zipfile
from pathlib import Path

from cl_ray.config import DataSpec, Task
from cl_ray.data import open_dataset

FRAMES_PER_SEQUENCE, BOXES_PER_FRAME = 50, 10


def write_shift(root: Path, frames: int) -> None:
    """SHIFT's archives with empty members, since listing never opens them, and its JSON at 3 kB a frame."""
    folder = root / "discrete/images/train/front"
    folder.mkdir(parents=True)
    keys = [(f"{number // FRAMES_PER_SEQUENCE:04x}-4e72", f"{number:08}") for number in range(frames)]
    for group, extension in (("img", "jpg"), ("semseg", "png")):
        with zipfile.ZipFile(folder / f"{group}.zip", "w") as archive:
            for video, frame in keys:
                archive.writestr(f"{video}/{frame}_{group}_front.{extension}", b"")
    rows = [f"{video},clear,night\n" for video in dict(keys)]
    (folder / "seq.csv").write_text("video,start_weather_coarse,start_timeofday_coarse\n" + "".join(rows))

    box = {"x1": 624.253824, "y1": 290.023202, "x2": 635.516861, "y2": 302.412543}
    label = {"id": "1032908", "category": "car", "attributes": {"type": "vehicle", "truncated": False}, "box2d": box}
    record = {
        "name": "%s_img_front.jpg",
        "videoName": "%s",
        "attributes": {"weather_coarse": "clear", "timeofday_coarse": "night"}
        | {f"other_{n}": "0.0" for n in range(16)},
        "extrinsics": {"location": [218.8072052001953] * 3, "rotation": [-0.063998870637205] * 3},
        "labels": [label] * BOXES_PER_FRAME,
    }
    template = json.dumps(record, indent=1)
    with open(folder / "det_2d.json", "w") as file:
        file.write('{"frames": [')
        file.writelines("," * bool(number) + template % key[::-1] for number, key in enumerate(keys))
        file.write("]}")


def measure(root: str, task: Task) -> tuple[int, float, float, float]:
    start, processor = time.perf_counter(), time.process_time()
    dataset = open_dataset(DataSpec(data=root, select={"weather": ("clear",), "timeofday": ("night",)}), task)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return len(dataset.train), time.perf_counter() - start, time.process_time() - processor, peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=150_000)
    largest = parser.parse_args().frames
    # A process for each measurement, so that each has its own peak.
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for frames in (largest // 10, largest):
            with tempfile.TemporaryDirectory() as root:
                write_shift(Path(root), frames)
                for task in ("segmentation", "detection"):
                    listed, seconds, processor, peak = pool.apply(measure, (root, task))
                    print(f"{task:12} {listed:7,} frames {seconds:6.2f} s ({processor:.2f} s of CPU) {peak:4.0f} MB")


if __name__ == "__main__":
    main()
