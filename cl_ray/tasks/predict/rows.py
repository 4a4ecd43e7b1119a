"""The rows of predictions.parquet, and their boxes as COCO JSON."""

import dataclasses
import json
from collections.abc import Callable, Iterator
from typing import IO, Any

import pyarrow as pa

from cl_ray.core.errors import ClRayError, redact
from cl_ray.core.results import Prediction
from cl_ray.data.frames import Frame
from cl_ray.tasks.predict.inputs import relative_path

Row = dict[str, Any]

_DETECTION = pa.struct(
    {
        "label": pa.string(),
        "score": pa.float64(),
        "box": pa.list_(pa.float64()),
        "base_label": pa.string(),
        "track": pa.int64(),
    }
)
_COLUMNS = {
    "source": pa.string(),
    "frame": pa.int64(),
    "time": pa.float64(),
    "domain": pa.string(),
    "version": pa.string(),
    "unknown": pa.bool_(),
    "distances": pa.list_(pa.struct({"domain": pa.string(), "distance": pa.float64()})),
    "error": pa.string(),
    "width": pa.int32(),
    "height": pa.int32(),
}
SCHEMAS = {
    "segmentation": pa.schema({**_COLUMNS, "mask": pa.string(), "classes": pa.list_(pa.string())}),
    "detection": pa.schema({**_COLUMNS, "detections": pa.list_(_DETECTION)}),
}


def answer_row(frame: Frame, prediction: Prediction, mask: str | None) -> Row:
    nearest_first = sorted(prediction.scores.items(), key=lambda pair: pair[1])
    return {
        "source": _text(frame.source),
        "frame": frame.number,
        "time": frame.time,
        "domain": prediction.domain,
        "version": prediction.version,
        "unknown": prediction.unknown,
        "distances": [{"domain": name, "distance": distance} for name, distance in nearest_first],
        "width": frame.pixels.shape[1],
        "height": frame.pixels.shape[0],
        "mask": mask,
        "classes": prediction.classes,
        "detections": [dataclasses.asdict(detection) for detection in prediction.detections or ()],
    }


def error_row(source: str, number: int, error: ClRayError) -> Row:
    return {"source": _text(source), "frame": number, "error": _text(str(error))}


def write_coco(root: str, rows: Callable[[], Iterator[Row]], classes: list[str], file: IO[str]) -> None:
    """A COCO dataset whose annotations have scores, and whose paths start at `root`, so that it works on any machine.

    `rows` is read twice, so that it is never held whole.
    """
    categories = {name: number for number, name in enumerate(classes, 1)}

    def answered() -> Iterator[tuple[int, Row]]:
        return enumerate((row for row in rows() if not row["error"]), 1)

    def images() -> Iterator[Row]:
        for number, row in answered():
            path = relative_path(_text(root), row["source"])
            yield {"id": number, "file_name": path, **{key: row[key] for key in ("frame", "width", "height")}}

    def annotations() -> Iterator[Row]:
        found = ((image, detection) for image, row in answered() for detection in row["detections"])
        for number, (image, detection) in enumerate(found, 1):
            x1, y1, x2, y2 = detection["box"]
            yield {
                "id": number,
                "image_id": image,
                "category_id": categories.setdefault(detection["label"], len(categories) + 1),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
                "iscrowd": 0,
                "score": detection["score"],
            } | ({} if detection["track"] is None else {"track_id": detection["track"]})

    file.write('{"info": {}')
    for section, entries in (("images", images()), ("annotations", annotations())):
        file.write(f',\n"{section}": [')
        file.writelines(("," if place else "") + "\n" + json.dumps(entry) for place, entry in enumerate(entries))
        file.write("]")
    file.write(f',\n"categories": {json.dumps([{"id": id, "name": name} for name, id in categories.items()])}}}\n')


def _text(text: str) -> str:
    """Parquet takes only UTF-8, which a file's name need not be."""
    return redact(text).encode(errors="backslashreplace").decode()
