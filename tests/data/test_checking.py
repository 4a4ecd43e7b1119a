import json
import shutil

import cv2
import numpy as np
import pytest
import typer
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from cl_ray.cli.check import check
from cl_ray.core.errors import DataError
from cl_ray.data import Sample, check_dataset, hold_out, list_images, read_image
from cl_ray.data.scenes import CLASSES, CONDITIONS, generate_scene, write_scenes
from tests.data.layouts import noise, opened, write


@pytest.fixture
def scenes(tmp_path):
    return write_scenes(tmp_path / "day", "day", train=8, val=3, size=(96, 64))


def run(*arguments):
    app = typer.Typer()
    app.command()(check)
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def test_every_problem_is_found_at_once(scenes):
    broken = {f"images/train/{number:04}.png": b"" for number in range(6)}
    write(scenes, broken | {"masks/val/0001.png": np.full((64, 96), 9, np.uint8)})
    report = check_dataset(opened(scenes, classes=CLASSES))
    assert [problem.file for problem in report.errors] == [f"{scenes}/{n}" for n in [*broken, "masks/val/0001.png"]]
    with pytest.raises(DataError, match=r"0000\.png is empty. The same happens in 5 more files.\n.*value 9"):
        report.raise_errors()
    result = run(scenes, f"classes=[{', '.join(CLASSES)}]", "--sheet", scenes / "sheet.jpg")
    assert (result.exit_code, result.stderr.count("Error: ")) == (1, 2)


def test_copies_across_splits_are_warnings(scenes):
    shutil.copy(scenes / "images/train/0003.png", scenes / "images/val/0000.png")
    (scenes / "images/val/0001.png").unlink()
    write(scenes, {"images/val/0001.jpg": cv2.resize(read_image(scenes / "images/train/0005.png"), (192, 128))})
    report = check_dataset(opened(scenes, labelled=False))
    assert [(problem.file[-8:], problem.message[-9:-1]) for problem in report.problems] == [
        ("0000.png", "0003.png"),
        ("0001.jpg", "0005.png"),
    ]
    report.raise_errors()


def test_the_fingerprint_follows_contents_alone(scenes, tmp_path):
    def fingerprint(root, classes=CLASSES):
        return check_dataset(opened(root, classes=classes)).fingerprint

    seen = [fingerprint(scenes)]
    assert fingerprint(shutil.copytree(scenes, tmp_path / "moved", copy_function=shutil.copy)) == seen[0]
    assert fingerprint(shutil.make_archive(tmp_path / "packed", "zip", scenes)) == seen[0]
    seen.append(fingerprint(scenes, CLASSES[::-1]))
    for kind in ("images", "masks"):
        shutil.copy(scenes / kind / "train/0000.png", scenes / kind / "train/0001.png")
        seen.append(fingerprint(scenes))
    for kind in ("images", "masks"):
        (scenes / kind / "train/0007.png").rename(scenes / kind / "val/0.png")
    assert len({*seen, fingerprint(scenes)}) == 5


def test_check_counts_unnamed_masks_by_value(scenes, tmp_path):
    result = run(scenes, "--json", "--sheet", tmp_path / "new/sheet.png")
    masks = np.array([cv2.imread(str(path), 0) for path in scenes.glob("masks/*/*")])
    report = json.loads(result.stdout)
    assert (result.exit_code, report["images"], report["frame_size"]) == (0, 11, [96, 64])
    assert report["per_class"] == {str(value): count for value, count in enumerate(np.bincount(masks.ravel()))}
    assert read_image(tmp_path / "new/sheet.png").shape[1] > 1600


def test_check_counts_boxes_and_plain_folders(tmp_path):
    root = write_scenes(tmp_path / "set", "rain", train=3, val=1, task="detection", shuttles=True)
    report = json.loads(run(root, "task=detection", "--json", "--sheet", tmp_path / "sheet.png").stdout)
    lines = sum(len(path.read_text().splitlines()) for path in root.rglob("*.txt"))
    assert (report["images"], report["classes"], report["boxes"]) == (4, ["shuttle"], lines)
    assert "boxes of shuttle" in run(root).stdout
    assert "without labels" in run(root / "images").stdout


@given(st.integers(2, 400), st.floats(0.01, 0.9), st.integers(1, 3))
def test_hold_out_separates_neighbours_and_copies(count, share, copies):
    samples = [Sample(f"/gone/{number}_jpg.rf.{copy}.jpg") for number in range(count) for copy in range(copies)]
    rest, held = hold_out(samples, share)
    first, second = ({int(sample.image[6:].split("_")[0]) for sample in part} for part in (rest, held))
    assert first and second and not first & second
    assert abs(len(second) - count * share) <= 1
    assert len(first) >= 0.75 * (count - len(second))
    if count - len(second) >= 32:
        assert not any(number + step in first for number in second for step in (-1, 1))


def test_hold_out_drops_frames_only_from_footage(tmp_path):
    panorama = cv2.resize(noise(size=(12, 3)), (400, 32))
    write(tmp_path / "video", {f"{number}.png": panorama[:, 4 * number :][:, :32] for number in range(60)})
    write(tmp_path / "photos", {f"{number}.png": noise(number) for number in range(60)})
    for name, expected in (("video", [42, 12]), ("photos", [48, 12])):
        samples = [Sample(image) for image in list_images(tmp_path / name)]
        assert [len(part) for part in hold_out(samples, 0.2)] == expected


def test_scenes_repeat_and_differ_by_condition():
    drawn = [generate_scene(condition, 3) for condition in CONDITIONS]
    assert np.array_equal(drawn[0].image, generate_scene("day", 3).image)
    assert all(np.array_equal(scene.mask, drawn[0].mask) for scene in drawn)
    assert np.diff(sorted(scene.image.mean() for scene in drawn)).min() > 20
