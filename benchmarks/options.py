"""The command line, and the sizes that the rows share."""

import argparse
from collections.abc import Collection
from pathlib import Path

CONFIG = Path(__file__).parents[1] / "configs/camvid.yaml"
CONDITIONS = ("day", "dusk", "sun", "overcast")
LARGE = (2048, 1024)
IMAGE_SIZE = 416
WHOLE = "expert.arch=deeplabv3plus"
"""A whole network for each domain, as in the plain script."""
FEW_DOMAINS, MOST_DOMAINS = 5, 50


def parse(rows: Collection[str], by_default: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description="Time cl-ray beside plain baselines.")
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"Any of: {', '.join(rows)}. Default: {', '.join(by_default)}.")
    add(
        "--data",
        type=_existing,
        required=True,
        help="Holds data/{camvid,ambulance,bdd,coco-val128} and weights/yolov8n.pt.",
    )
    add("--json", action="store_true", help="Print every sample as JSON, in place of the table.")
    add("--frames", type=_positive, default=14, help="Frames timed for each line of prediction (%(default)s).")
    add("--scored", type=_positive, default=64, help="The most frames that a mIoU is from (%(default)s).")
    add("--cpu-time", action="store_true", help="For a busy machine: time prediction by the CPU time that it uses.")
    add("--steps", type=_positive, default=8, help="Training steps for each domain (%(default)s).")
    add("--repeats", type=_positive, default=2, help="Runs of each command whose start-up is timed (%(default)s).")
    add("--runs", type=_positive, default=1, help="Runs of each side of `domains` (%(default)s).")
    add("--seconds", type=_positive, default=20, help="Of load on the servers, in all (%(default)s).")
    add("--store", type=_existing, help="A store of configs/camvid.yaml to predict with. Default: dusk alone.")
    add("--small-store", type=_existing, help="The same with expert.max_size=336. Default: dusk alone.")
    add("--whole-store", type=_existing, help="The same with expert.arch=deeplabv3plus. Default: a short run's.")
    add("--class-store", type=_existing, help="A store of yolov8n.pt and DATASET's class. Default: a short run's.")
    add("--dataset", default="ambulance", help="The new class, a folder in data/ (%(default)s).")
    add("--epochs", type=_positive, default=20, help="Of `yolo train`, and the most for the product (%(default)s).")
    add("--ladder", type=_positive, nargs="*", help="The product's epochs to try. Default: 1/4, 1/2 and all of EPOCHS.")
    add("--checkpoint", type=_existing, help="The last.pt of an earlier `yolo train`, to score in place of a new one.")
    options = parser.parse_args()
    for row in set(options.rows) - set(rows):
        parser.error(f"{row} is no row. Choose from: {', '.join(rows)}.")
    options.rows = [row for row in rows if row in (options.rows or by_default)]
    options.camvid, options.class_data = options.data / "data/camvid", options.data / "data" / options.dataset
    options.base = options.data / "weights/yolov8n.pt"
    return options


def _existing(text: str) -> Path:
    if not Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} does not exist")
    return Path(text).resolve()


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)
