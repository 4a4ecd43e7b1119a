"""python -m runner IMAGE ...: a line of JSON for each image."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np

from cl_ray.core.depth import to_eight_bits
from cl_ray.inference.runner.model import BrokenExport, ExportedModel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", type=Path)
    parser.add_argument("--domain", help="Skip the router.")
    parser.add_argument("--confidence", type=float, help="Replace the detectors' thresholds.")
    parser.add_argument("--masks", type=Path, help="A folder for the masks, as PNG files of class indices.")
    arguments = parser.parse_args()
    model = ExportedModel(Path(__file__).parents[1])
    if arguments.domain not in (None, *model.domains):
        parser.error(f"--domain is one of: {', '.join(model.domains)}")
    for number, path in enumerate(arguments.images):
        if (frame := _read(path)) is None:
            parser.error(f"{path} is not a readable image")
        fields = asdict(model.predict(frame, domain=arguments.domain, confidence=arguments.confidence))
        mask, fields["mask"] = fields["mask"], None
        if mask is not None and arguments.masks:
            arguments.masks.mkdir(parents=True, exist_ok=True)
            fields["mask"] = str(arguments.masks / f"{number:06d}-{path.stem}.png")
            cv2.imwrite(fields["mask"], mask)
        print(json.dumps({"source": str(path), **fields}))


def _read(path: Path) -> np.ndarray | None:
    """Upright RGB. Sixteen bits are scaled as they were in training."""
    pixels = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        return None
    pixels = to_eight_bits(pixels) if pixels.dtype == np.uint16 else pixels
    return cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB if pixels.ndim == 2 else cv2.COLOR_BGR2RGB)


if __name__ == "__main__":
    try:
        main()
    except BrokenExport as error:
        sys.exit(f"Error: {error}")
