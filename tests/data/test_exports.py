"""Every tool's export of one dataset reads back the same, and every file in it is accounted for."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cl_ray.data import IGNORE, check_dataset
from tests.data import exports
from tests.data.exports import HEIGHT, NAMES, WIDTH, WRITERS, Frame
from tests.data.layouts import noise, opened, write, zipped

SUBSETS = st.fixed_dictionaries(
    {
        "train": st.sampled_from(["train", "Train", "TRAINING", "train2017", "default", "Night"]),
        "val": st.sampled_from(["val", "Validation", "valid", "ValSet", "eval"]),
        "test": st.sampled_from(["test", "Test", "testing", "test_set"]),
    }
)
STRAYS = {
    "clip.mp4": (b"video", "videos"),
    "settings.json": ({"images": ["a.png"], "theme": "dark"}, "other text and label files"),
    "old.tar.gz": (b"archive", "archives, which are not unpacked"),
    "IMG_1.DNG": (b"raw", "pictures in a format that is not read"),
    "runs/val_batch0_pred.jpg": (noise(), "previews that a tool drew"),
    "Visualization/frame 0.jpg": (noise(), "previews that a tool drew"),
}


@st.composite
def datasets(draw):
    """Each frame has a large object, and perhaps a smaller one on top of it, listed first."""
    frames = []
    for number, split in enumerate(["train", "train", "val", "test", *draw(st.lists(st.just("train"), max_size=2))]):
        x, y = draw(st.integers(0, WIDTH - 12)), draw(st.integers(0, HEIGHT - 8))
        boxes = [(1 - number % 2, x + 2, y + 1, x + 5, y + 4)] * draw(st.booleans())
        boxes.append((number % 2, x, y, draw(st.integers(x + 6, WIDTH)), draw(st.integers(y + 5, HEIGHT))))
        frames.append(
            Frame(f"{draw(st.sampled_from(['frame', 'é.v2'])) if number else 'frame'} {number}", split, boxes)
        )
    return frames


def delivered(root, images, labels, way):
    """The options that open an export as a folder, a zip file, or labels apart from a plain folder of the images."""
    if way == "folder":
        return {"root": write(root / "set", images | labels)}
    if way == "zip":
        return {"root": write(root, {"set.zip": zipped(images | labels)}) / "set.zip"}
    write(root, {f"images/{path}": image for path, image in images.items()} | {"labels.zip": zipped(labels)})
    return (
        {"root": root / "labels.zip"} if way == "beside" else {"root": root / "images", "labels": root / "labels.zip"}
    )


@pytest.mark.parametrize(("task", "writer"), [(task, writer) for task in WRITERS for writer in WRITERS[task]])
@settings(max_examples=8)
@given(
    frames=datasets(),
    subsets=SUBSETS,
    strays=st.sets(st.sampled_from(sorted(STRAYS))),
    way=st.sampled_from(["folder", "zip", "apart", "beside"]),
)
def test_exports_read_back_the_same(tmp_path_factory, task, writer, frames, subsets, strays, way):
    images, labels = writer(frames, subsets)
    options = delivered(
        tmp_path_factory.mktemp("export"), images | {name: STRAYS[name][0] for name in strays}, labels, way
    )
    dataset = opened(task=task, **options)
    report = check_dataset(dataset)
    assert not report.errors

    samples = {
        sample.image.rpartition("/")[2]: (split, sample) for split in dataset.splits for sample in dataset.splits[split]
    }
    assert {name: split for name, (split, _) in samples.items()} == {f"{f.name}.png": f.split for f in frames}
    assert dataset.classes == (NAMES if task == "detection" else ("background", *NAMES))
    for frame in frames:
        sample = samples[f"{frame.name}.png"][1]
        if task == "detection":
            boxes = dataset.read_boxes(sample)
            assert np.allclose(np.c_[boxes.labels, boxes.xyxy], frame.boxes, atol=1e-3)
            assert not boxes.crowd.any()
        else:
            assert np.array_equal(dataset.read_mask(sample), frame.mask)

    left_out = [location for locations in report.files_left_out.values() for location in locations]
    assert sorted(location.rpartition("/")[2] for location in left_out) == sorted(s.rpartition("/")[2] for s in strays)
    assert report.files_read + len(left_out) == len(images) + len(labels) + len(strays)
    if way in ("folder", "zip"):
        assert report.left_out.keys() == {STRAYS[name][1] for name in strays}


FRAMES = [Frame(f"f{number}", "train", [(0, 2, 2, 20, 12), (1, 24, 4, 30, 10)]) for number in range(3)]
PAINTED = [writer for writer in WRITERS["segmentation"] if writer is not exports.mapillary]


@pytest.mark.parametrize("writer", PAINTED)
@pytest.mark.parametrize(
    ("options", "classes", "values"),
    [
        ({"classes": ["sky", "road sign", "car"], "ignore": [11]}, ("sky", "road sign", "car"), [IGNORE, 2, 1]),
        ({"classes": ["car", "bg", "road sign"]}, ("car", "bg", "road sign"), [1, 0, 2]),
        ({"keep": ["car"]}, ("background", "car"), [0, 1, IGNORE]),
        ({"keep": ["car", "road sign"]}, NAMES, [IGNORE, 0, 1]),
    ],
)
def test_unpainted_pixels_are_a_class_only_if_wanted(tmp_path, writer, options, classes, values):
    images, labels = writer(FRAMES, {"train": "default"})
    dataset = opened(write(tmp_path, images | labels), "segmentation", **options)
    assert dataset.classes == classes
    assert np.array_equal(dataset.read_mask(dataset.train[0]), np.uint8(values)[FRAMES[0].mask])
    assert dataset.unpainted == (None if values[0] == IGNORE else classes[values[0]])


@pytest.mark.parametrize(("task", "writer"), [(task, writer) for task in WRITERS for writer in WRITERS[task]])
def test_labels_find_images_that_were_never_in_folders(tmp_path, task, writer):
    frames = [*FRAMES, Frame("f3", "val", FRAMES[0].boxes)]
    _, labels = writer(frames, {"train": "Train", "val": "Validation"})
    write(tmp_path / "frames", {f"{frame.name}.png": frame.image for frame in frames})
    dataset = opened(tmp_path / "frames", task, labels=write(tmp_path / "export", labels))
    report = check_dataset(dataset)
    has_subsets = not writer.__name__.startswith("label_studio")
    assert (report.errors, report.left_out) == ([], {})
    assert report.images == ({"train": 3, "val": 1} if has_subsets else {"train": 4})
    assert report.totals["car"] == (4 if task == "detection" else 4 * 180)
