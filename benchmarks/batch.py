"""Memory and speed of `cl-ray predict` at two sizes, and whether Ray Data answers as one process does.

python benchmarks/batch.py [--store STORE] [--frames 1000 10000] [--size 96 64]
"""

import argparse
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow.parquet as pq
from PIL import Image

from cl_ray.data.scenes import generate_scene

TINY_STORE = Path(__file__).parents[1] / "tests/fixtures/format-1/autoencoders/store"


def write_frames(folder: Path, count: int, size: tuple[int, int]) -> None:
    scenes = [generate_scene(("day", "night")[seed % 2], seed, size).image for seed in range(200)]
    folder.mkdir()
    for number in range(count):
        Image.fromarray(np.roll(scenes[number % 200], number // 200, axis=1)).save(folder / f"{number}.jpg")


def measure(*arguments: object) -> str:
    """Proportional set size counts memory that processes share once."""
    started, peak, own = time.monotonic(), 0, 0
    command = psutil.Popen([sys.executable, "-m", "cl_ray", "predict", *map(str, arguments)], stdout=sys.stderr)
    while command.poll() is None:
        with suppress(psutil.Error):
            sizes = [process.memory_full_info().pss for process in (command, *command.children(recursive=True))]
            peak, own = max(peak, sum(sizes)), max(own, sizes[0])
        time.sleep(0.5)
    if command.returncode:
        sys.exit(command.returncode)
    return f"{time.monotonic() - started:.0f} s, peak {peak / 2**20:,.0f} MiB ({own / 2**20:,.0f} in the command)"


def agreement(first: Path, second: Path) -> str:
    tables = [pq.read_table(folder / "predictions.parquet") for folder in (first, second)]
    same_rows = tables[0].drop_columns("mask") == tables[1].drop_columns("mask")
    pairs = zip(*(table["mask"].to_pylist() for table in tables), strict=True)
    worst = min(np.mean(np.array(Image.open(one)) == np.array(Image.open(other))) for one, other in pairs)
    return f"{'the same' if same_rows else 'DIFFERENT'} rows; the worst mask agrees on {worst:.2%} of pixels"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", default=TINY_STORE, help="a segmentation store")
    parser.add_argument("--frames", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--size", type=int, nargs=2, default=[96, 64], metavar=("WIDTH", "HEIGHT"))
    arguments = parser.parse_args()
    for count in arguments.frames:
        with tempfile.TemporaryDirectory() as scratch:
            frames, on_ray, here = (Path(scratch, name) for name in ("frames", "ray", "here"))
            write_frames(frames, count, tuple(arguments.size))
            print(f"{count:,} frames, Ray Data:", measure(arguments.store, frames, "--out", on_ray, "--ray"))
            print(f"{count:,} frames, in process:", measure(arguments.store, frames, "--out", here, "--no-ray"))
            print(f"{count:,} frames:", agreement(on_ray, here), flush=True)


if __name__ == "__main__":
    main()
