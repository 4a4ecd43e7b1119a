import pytest

from cl_ray.core.errors import DataError
from cl_ray.data import check_dataset
from tests.data.layouts import noise, opened, write

BOX = "1 0.5 0.5 0.5 0.5\n"
NAMES = "names: [car, person]\n"


def export(root, yaml="train: train/images\nval: valid/images\n" + NAMES, label=BOX):
    contents = {"data.yaml": yaml, "train/labels/classes.txt": "car\nperson\n"}
    for seed, split in enumerate(("train", "valid")):
        contents |= {f"{split}/images/my images.v1.JPG": noise(seed), f"{split}/labels/my images.v1.txt": label}
    return write(root, contents)


def boxes_of(dataset):
    boxes = dataset.read_boxes(dataset.train[0])
    return [(dataset.classes[label], *box) for label, box in zip(boxes.labels, boxes.xyxy.tolist(), strict=True)]


@pytest.mark.parametrize(
    "yaml",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\n" + NAMES,
        "train: /content/set/train/images\nvalid: /content/set/valid/images\n" + NAMES,
        "train: C:\\My data\\train\\images\nval: C:\\My data\\valid\\images\\\n" + NAMES,
        "path: D:\\set\ntrain: train\nval: val/images\ntest:\nnames: {1: person, '0': car}\n",
        "train: [train/images]\nval: lists/val.txt\nnc: 2\ndownload: touch ran\n" + NAMES,
        "\ufefftrain: ./train/images/\r\nval: valid/images\r\n",
        NAMES,
    ],
)
def test_yaml_as_people_have_it(tmp_path, monkeypatch, yaml):
    monkeypatch.chdir(tmp_path)
    write(export(tmp_path / "images", yaml), {"lists/val.txt": "\r\nE:\\old\\valid\\images\\my images.v1.JPG\r\n"})
    dataset = opened(tmp_path / "images")
    report = check_dataset(dataset)
    assert (report.images, report.errors) == ({"train": 1, "val": 1}, [])
    assert "/valid/" in dataset.val[0].image
    assert boxes_of(dataset) == [("person", 10, 5, 30, 15)]
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize("path", ["{root}/datasets/roads", "../datasets/roads"])
def test_yaml_kept_away_from_its_data(tmp_path, path):
    write(export(tmp_path / "datasets/roads"), {"val.txt": "./valid/images/my images.v1.JPG"})
    yaml = f"path: {path.format(root=tmp_path)}\ntrain: train/images\nval: val.txt\n{NAMES}"
    dataset = opened(write(tmp_path, {"configs/roads.yaml": yaml}) / "configs/roads.yaml")
    assert check_dataset(dataset).counts == {split: {"car": 0, "person": 1} for split in ("train", "val")}


@pytest.mark.parametrize(
    ("yaml", "message"),
    [
        ("train: train/images\nval: /old/gone\n" + NAMES, r"val: /old/gone, but no images .* Tried .*/old/gone, "),
        ("train: train/images\nnc: 3\n" + NAMES, "nc: 3, but 2 names"),
        ("train: train/images\nnames: {1: car, 2: person}", "numbered 0 to 1"),
        ("train: train/images\nnames: car person", "should be a list"),
        ('train: "C:\\new\\train"\n' + NAMES, "line 1: .*single quotes"),
    ],
)
def test_yaml_errors(tmp_path, yaml, message):
    with pytest.raises(DataError, match=message):
        check_dataset(opened(export(tmp_path, yaml))).raise_errors()


@pytest.mark.parametrize(
    "label",
    [
        *("\ufeff1 .5 .5 .5 .5", "\r\n1\t0.5\t0.5\t0.5\t0.5 \r\n\r\n", "1.0  5e-1 0.5 0.5 0.5"),
        *(
            "1,0.5,0.5,0.5,0.5",
            "1, 0.5, 0.5, 0.5, 0.5,",
            "1 0,5 0,5 0,5 0,5",
            "1;0,5;0,5;0,5;0,5\n;;;;",
            "1 0,5 .5 .5 .5",
        ),
        *("1 .5 .5 .5 .5 0.87", "1 .5 .5 .5 .5 12", "1 .5 .5 .5 .5 0.87 1", "1 .5 .5 .5 .5 0.87 14"),
        *("1 .25 .25 .75 .25 .5 .75", "1 .25 .25 .75 .25 .5 .75 0.87", "1 .25 .25 .75 .25 .5 .75 0.87 14"),
    ],
)
def test_label_text_as_people_save_it(tmp_path, label):
    assert boxes_of(opened(export(tmp_path, label=label))) == [("person", 10, 5, 30, 15)]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        ("0 20 10 8 8", "line 1 has 20, which looks like pixels"),
        (BOX + "2 0.5 0.5 0.1 0.1", r"line 2 has class 2, but there are 2 names \(0-1\)"),
        ("-1 0.5 0.5 0.1 0.1", "class -1"),
        ("car 0.5 0.5 0.1 0.1", "is not numbers"),
        ("0 0.1,0.2 0.3,0.4", "is not numbers"),
        ("0,0,5,0,5,0,1,0,1", "commas between numbers and within them"),
        ("0 0.5 0.5 0.1", "has 4 values"),
        ("0 0.5 0.5 0.1 0.1 -0.78", "no confidence or track id"),
        ("0 0.97 0.5 0.5 0.2 0.2", "confidence before the box"),
        (BOX + "0 0.5 0.5 0.1 0.1 0.93 1", "could be a triangle, or a box"),
        ("0 0.5 nan 0.1 0.1", "not all numbers"),
        (BOX.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_label_errors(tmp_path, label, message):
    with pytest.raises(DataError, match=r"my images\.v1\.txt.*" + message):
        boxes_of(opened(export(tmp_path, label=label)))


def test_boxes_are_repaired_and_counted(tmp_path):
    dataset = opened(export(tmp_path, label="0 0.5 0.5 0 0.2\n1 0.875 0.5 0.5 0.5"))
    assert boxes_of(dataset) == [("person", 25, 5, 40, 15)]
    warnings = check_dataset(dataset).warnings
    assert (warnings["boxes clipped"], warnings["boxes of no size dropped"]) == (2, 2)


def test_backgrounds_and_unmatched_files(tmp_path):
    images = {f"train/images/{name}.png": noise(ord(name)) for name in "xy"}
    dataset = opened(write(export(tmp_path), images | {"train/labels/x.txt": "", "train/labels/z.txt": BOX}))
    assert [len(dataset.read_boxes(sample)) for sample in dataset.train] == [1, 0, 0]
    report = check_dataset(dataset)
    assert report.warnings == {"images without labels": 1, "labels without images": 1, "classes without labels": 1}
    assert not report.errors

    write(tmp_path, {f"train/images/{name}.png": noise() for name in "uv"})
    with pytest.raises(DataError, match="3 of the 5 train images"):
        check_dataset(opened(tmp_path)).raise_errors()


@pytest.mark.parametrize(
    ("options", "classes"),
    [
        ({"classes": ["person", "car"]}, ("person", "car")),
        ({"classes": ["person"]}, ("person",)),
        ({"classes": ["bus", "person", "car"]}, ("bus", "person", "car")),
        ({"keep": ["person"]}, ("person",)),
    ],
)
def test_given_classes_are_matched_by_name(tmp_path, options, classes):
    dataset = opened(export(tmp_path), **options)
    assert (dataset.classes, boxes_of(dataset)) == (classes, [("person", 10, 5, 30, 15)])


def test_a_misspelt_class_is_not_dropped_silently(tmp_path):
    with pytest.raises(DataError, match=r"classes lists persn.*Did you mean person"):
        opened(export(tmp_path), classes=["car", "persn"])


def test_labels_beside_images_without_a_yaml(tmp_path):
    write(tmp_path, {"a.jpg": noise(), "a.txt": BOX})
    with pytest.raises(DataError, match="does not name its classes"):
        opened(tmp_path)
    assert boxes_of(opened(tmp_path, classes=["a", "b"])) == [("b", 10, 5, 30, 15)]


def test_stray_files_do_not_change_the_format(tmp_path):
    assert opened(write(export(tmp_path / "boxes"), {"logo_mask.png": noise(), "labels.jpg": noise()})).format == "yolo"
    write(tmp_path / "set", {"images/a.jpg": noise(), "masks/a.png": noise(), "data.yaml": NAMES})
    assert opened(tmp_path / "set", classes=["a"]).format == "masks"


def test_a_file_does_not_stand_for_its_neighbours(tmp_path):
    write(tmp_path, {"a.jpg": noise(), "b.jpg": noise(), "c.mp4": b"video"})
    assert len(opened(tmp_path / "a.jpg", labelled=False).train) == 1
    with pytest.raises(DataError, match=r"c\.mp4 is not a dataset"):
        opened(tmp_path / "c.mp4", labelled=False)
