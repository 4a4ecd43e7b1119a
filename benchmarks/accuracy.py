"""The accuracy figures of docs/results.md, from the real commands under their default settings.

python -m benchmarks.accuracy --data FOLDER --work FOLDER [EXPERIMENT ...]

FOLDER holds data/{camvid,ambulance,pothole,bdd,coco-val128} and weights/yolov8n.pt. Stores stay under --work.
"""

import argparse
import os
from pathlib import Path

from benchmarks import accuracy_detection as detection
from benchmarks import accuracy_segmentation as segmentation
from benchmarks.workspace import Workspace

EXPERIMENTS = {
    "conditions": segmentation.conditions,
    "orders": segmentation.orders,
    "joint": segmentation.joint,
    "extend": segmentation.extend,
    "mask-classes": segmentation.mask_classes,
    "few-frames": segmentation.few_frames,
    "small": segmentation.small,
    "memory": segmentation.memory,
    "ambulance": detection.ambulance,
    "few-pictures": detection.few_pictures,
    "extend-class": detection.extend_class,
    "pothole": detection.pothole,
    "bdd": detection.bdd,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.accuracy", description=__doc__.splitlines()[0])
    parser.add_argument("experiments", nargs="*", metavar="EXPERIMENT", help=f"Default: {', '.join(EXPERIMENTS)}.")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="For experiments that repeat.")
    options = parser.parse_args()
    for name in set(options.experiments) - set(EXPERIMENTS):
        parser.error(f"{name} is no experiment. Choose from: {', '.join(EXPERIMENTS)}.")
    workspace = Workspace(options.data.resolve(), options.work.resolve(), options.seeds)
    os.environ["CL_RAY_CACHE_DIR"] = str(workspace.cache)
    for name in options.experiments or EXPERIMENTS:
        for label, figures in EXPERIMENTS[name](workspace):
            cells = (f"{key} {round(each, 1) if isinstance(each, float) else each}" for key, each in figures.items())
            print(f"{name}, {label}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
