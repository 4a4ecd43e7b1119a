import json
import pickle
import zipfile

import numpy as np
import pytest

from cl_ray.core.errors import DataError
from cl_ray.data import IGNORE, check_dataset
from cl_ray.data.formats import scalabel
from tests.data import layouts
from tests.data.layouts import CITYSCAPES_NAMES, opened, scene, write


@pytest.fixture(scope="module")
def roots(tmp_path_factory):
    names = ("cityscapes", "acdc", "dark_zurich", "nighttime_driving", "idd", "shift", "bdd100k")
    return {name: getattr(layouts, name)(tmp_path_factory.mktemp("data")) for name in names}


def sizes(dataset):
    return [len(samples) for samples in dataset.splits.values()]


@pytest.mark.parametrize(
    ("name", "labelled", "frames", "classes"),
    [
        ("cityscapes", [3, 2, 0], [3, 2, 1], 19),
        ("acdc", [12, 8, 0], [12, 8, 4], 19),
        ("dark_zurich", [0, 2, 0], [3, 2, 0], 19),
        ("nighttime_driving", [0, 0, 2], [0, 0, 2], 19),
        ("idd", [3, 2, 0], [3, 2, 0], 26),
        ("shift", [12, 8, 0], [12, 8, 0], 22),
        ("bdd100k", [4, 2, 0], [4, 2, 0], 19),
    ],
)
def test_downloads_are_recognised(roots, name, labelled, frames, classes):
    dataset = pickle.loads(pickle.dumps(opened(roots[name])))
    assert (dataset.format, dataset.task, len(dataset.classes)) == (name, "segmentation", classes)
    assert (sizes(dataset), dataset.problems, check_dataset(dataset).errors) == (labelled, [], [])
    assert sizes(opened(roots[name], labelled=False)) == frames


@pytest.mark.parametrize(
    ("name", "stem", "names"),
    [
        ("cityscapes", "val/ulm/ulm_000003_000019", CITYSCAPES_NAMES),
        ("acdc", "fog/val/GOPR0475/GOPR0475_frame_000003", CITYSCAPES_NAMES),
        ("dark_zurich", "val/night/GOPR0356/GOPR0356_frame_000003", CITYSCAPES_NAMES),
        ("nighttime_driving", "test/night/01_frame_0000", CITYSCAPES_NAMES),
        ("shift", "val-day/00000000", (*CITYSCAPES_NAMES[:5], "vehicle", "pedestrian")),
        ("bdd100k", "00000004-6257be58", CITYSCAPES_NAMES),
    ],
)
def test_mask_ids_become_the_right_classes(roots, name, stem, names):
    dataset = opened(roots[name], ignore=[11])  # Meant for another domain's masks, and not applied to these.
    mask = dataset.read_mask((dataset.val or dataset.test)[0])
    assert np.array_equal(np.array(dataset.classes)[mask], np.array(names)[scene(stem).mask])


def test_unscored_cityscapes_ids_are_ignored(tmp_path):
    dataset = opened(layouts.cityscapes(tmp_path, 1, 0))
    write(tmp_path, {dataset.train[0].label: np.resize(np.uint8([0, 6, 9, 29, 33, 7]), (64, 96))})
    assert dataset.read_mask(dataset.train[0])[0, :6].tolist() == [IGNORE] * 4 + [18, 0]


def test_idd_polygons_are_drawn_in_order(roots):
    report = check_dataset(opened(roots["idd"], select={"drive": 0}))
    present = {name: count for name, count in report.totals.items() if count}
    assert present == {"sky": 96 * 32 - 240 - 20, "road": 96 * 28 - 160 - 80, "autorickshaw": 400, "person": 100}
    assert report.unlabelled == 96 * 4


@pytest.mark.parametrize(("name", "stem"), [("shift", "val-day/00000000"), ("bdd100k", "00000004-6257be58")])
def test_scalabel_boxes(roots, monkeypatch, name, stem):
    monkeypatch.setattr(scalabel, "_CHUNK", 1500)  # So that frames straddle chunks.
    dataset = opened(roots[name], "detection")
    boxes, drawn = dataset.read_boxes(dataset.val[0]), scene(stem)
    assert not dataset.problems
    assert np.array_equal(boxes.xyxy, drawn.boxes)
    assert tuple(dataset.classes[label].replace("pedestrian", "person") for label in boxes.labels) == drawn.labels


def test_bdd_older_names_and_ignore_regions(tmp_path):
    box = {"x1": 1, "y1": 1, "x2": 5, "y2": 5}
    labels = [{"category": name, "box2d": box} for name in ("motor", "other person")] + [{"category": "lane"}]
    write(tmp_path, {"images/a.jpg": layouts.noise(), "labels/x.json": [{"name": "a.jpg", "labels": labels}]})
    dataset = opened(tmp_path)
    boxes = dataset.read_boxes(dataset.train[0])
    assert [dataset.classes[label] for label in boxes.labels] == ["motorcycle", "pedestrian"]
    assert boxes.crowd.tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "task", "select", "expected", "mark"),
    [
        ("acdc", None, {"condition": "fog"}, [3, 2, 0], "/fog/"),
        ("acdc", None, {"condition": ["rain", "snow"]}, [6, 4, 0], ""),
        ("shift", None, {"weather": "clear", "timeofday": "night"}, [3, 2, 0], "-night/"),
        ("shift", "detection", {"weather": "foggy"}, [3, 2, 0], "-fog/"),
        ("bdd100k", "detection", {"timeofday": "night"}, [2, 1, 0], "/100k/"),
        ("bdd100k", "segmentation", {"timeofday": "daytime"}, [2, 1, 0], "/10k/"),
    ],
)
def test_selections(roots, name, task, select, expected, mark):
    dataset = opened(roots[name], task, select=select)
    assert (sizes(dataset), dataset.problems) == (expected, [])
    assert all(mark in sample.image for sample in dataset.train + dataset.val)


@pytest.mark.parametrize(
    ("select", "message"),
    [
        ({"weather": "fogy"}, "Did you mean foggy"),
        ({"wether": "foggy"}, "Did you mean weather"),
        ({"weather": "foggy", "timeofday": "night"}, "no frame .* has all of weather, timeofday"),
    ],
)
def test_selections_that_match_nothing(roots, select, message):
    with pytest.raises(DataError, match=message):
        opened(roots["shift"], select=select)


def test_reference_frames_stay_out_of_a_folder_inside_the_download(roots):
    assert sizes(opened(roots["acdc"] / "rgb_anon/fog", labelled=False)) == [3, 2, 1]


def test_shift_unpacked_is_the_same_dataset(tmp_path):
    layouts.shift(tmp_path, 1, 1)
    packed = check_dataset(opened(tmp_path, select={"weather": "clear"})).fingerprint
    for archive in list(tmp_path.rglob("*.zip")):
        zipfile.ZipFile(archive).extractall(archive.with_suffix(""))
        archive.unlink()
        archive.with_name("seq.csv").unlink(missing_ok=True)
    assert check_dataset(opened(tmp_path, select={"weather": "clear"})).fingerprint == packed


@pytest.mark.parametrize("name", ["ambulance", "pothole", "coco-val128", "bdd/day", "bdd/night", "bdd/twilight"])
def test_real_yolo_exports_match_a_separate_count(real, name):
    root = real / "data" / name
    lines = [line.split() for path in root.rglob("labels/**/*.txt") for line in path.read_text().splitlines()]
    report = check_dataset(opened(root)).to_json()
    assert (report["images"], report["errors"]) == (len(list(root.rglob("*.jpg"))), 0)
    assert report["boxes"] == sum(float(line[3]) * float(line[4]) > 0 for line in lines if line)


@pytest.mark.parametrize(
    ("name", "train", "val"), [("day", 204, 101), ("dusk", 62, 62), ("sun", 68, 30), ("overcast", 118, 50)]
)
def test_real_camvid(real, name, train, val):
    report = check_dataset(opened(real / "data/camvid" / name, classes=list("abcdefghijk"), ignore=[11]))
    assert (report.images, report.frame_size, report.errors) == ({"train": train, "val": val}, (480, 360), [])
    assert sum(report.totals.values()) + report.unlabelled == (train + val) * 480 * 360


@pytest.mark.parametrize(("name", "key"), [("shift", "box2d"), ("bdd-scalabel", "box2d"), ("coco-json", "bbox")])
def test_real_json_files_match_a_separate_count(real, name, key):
    root = real / "data/layouts" / name
    (path,) = root.rglob("*.json")
    report = check_dataset(opened(root, "detection")).to_json()
    assert (report["boxes"], report["errors"]) == (path.read_text().count(json.dumps(key)), 0)
