import csv
import json
import random
import runpy
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

import cl_ray
from cl_ray.cli import app
from cl_ray.core.errors import ClRayError
from cl_ray.data import read_image
from tests.prediction.footage import scene, write_images, write_video
from tests.stores import learn_here

ROOT = Path(__file__).parents[2]
MIX = {"day": 8, "night": 6, "fog": 14, "rain": 9}


def table(out):
    return pq.read_table(out / "frames.parquet").to_pylist()


def manifest(folder):
    return list(csv.DictReader(Path(folder, "manifest.csv").read_text().splitlines()))


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Shuffled frames, whose names end with their condition."""
    conditions = list(Counter(MIX).elements())
    random.Random(0).shuffle(conditions)
    frames = {f"<b>{number} {name}.png": scene(name, number) for number, name in enumerate(conditions)}
    return write_images(tmp_path_factory.mktemp("mixed"), frames)


def test_conditions_are_found_in_a_shuffled_folder(segmentation_store, mixed, out):
    found = cl_ray.discover(segmentation_store, mixed, out=out)
    rows = table(out)
    placed = Counter((Path(row["source"]).stem.split()[1], row["group"]) for row in rows)
    assert placed == {("day", None): 8, ("night", None): 6, ("fog", 1): 14, ("rain", 2): 9}
    assert all(row["unknown"] for row in rows if row["group"])
    assert [row["domain"] for row in rows] == [cl_ray.load(segmentation_store).route(r["source"]).domain for r in rows]
    assert [(group.name, group.frames, len(group.to_label)) for group in found.groups] == [
        ("group-1", 14, 5),
        ("group-2", 9, 5),
    ]
    for row in manifest(out / "group-1"):
        assert row["source"].endswith("fog.png")
        assert (out / "group-1" / row["file"]).read_bytes() == Path(row["source"]).read_bytes()
    with pytest.raises(ClRayError, match="not an empty folder"):
        cl_ray.discover(segmentation_store, mixed, out=out)

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": 390, "height": 800})
        page.goto(Path(found.page).as_uri())
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 12 + 9
        assert "<b>" in page.inner_text("#group-1") and page.evaluate("document.body.scrollWidth") <= 390


def test_a_video_gives_time_ranges_and_the_next_command(segmentation_store, tmp_path, out):
    drive = ["day"] * 10 + ["fog"] * 10 + ["night"] * 15 + ["fog"] * 5
    frames = [scene(name, number) for number, name in enumerate(drive)]
    write_video(tmp_path / "in/drive.mp4", frames)
    (tmp_path / "in/broken.mp4").touch()
    (tmp_path / "in/notes.txt").touch()
    store = shutil.copytree(segmentation_store, tmp_path / "my store")
    result = CliRunner().invoke(app, ["discover", str(store), str(tmp_path / "in"), "--out", str(out), "--most", "2"])
    assert "drive.mp4 0:01.0-0:01.9, drive.mp4 0:03.5-0:03.9" in result.stdout
    assert shlex.split(result.stdout.splitlines()[-1]) == [
        *("cl-ray", "add-domain", str(store), "group-1", "LABELLED", "--stage")
    ]
    assert "broken.mp4 cannot be read" in result.stderr and "Left out 1 " in result.stderr
    assert [row["group"] for row in table(out)] == [1 if name == "fog" else None for name in drive]
    rows = manifest(out / "group-1")
    assert len(rows) == 2
    for row in rows:
        assert float(row["time"]) == int(row["frame"]) / 10
        assert abs(read_image(out / "group-1" / row["file"]) - frames[int(row["frame"])].astype(int)).mean() < 4


def test_known_frames_give_no_group(segmentation_store, scenes, out):
    arguments = ["discover", str(segmentation_store), str(scenes / "day"), "--out", str(out), "--json"]
    found = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert (found["groups"], found["frames"], found["left_out"]) == ([], 30, {"masks": 30})
    assert sorted(path.name for path in out.iterdir()) == ["frames.parquet", "report.html"]


def test_a_store_that_routes_by_autoencoders(tmp_path, out):
    source = write_images(tmp_path / "in", {f"{n}.png": 255 - scene("night", n) for n in range(6)})
    found = cl_ray.discover(ROOT / "tests/fixtures/format-1/autoencoders/store", source, out=out, most=1)
    assert [(group.frames, len(group.to_label)) for group in found.groups] == [(6, 1)]


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        (0, {}, "holds no images or videos"),
        (1, {}, "gave 1 frame, and finding a condition takes at least 5"),
        (5, {"prelabel": "cvta"}, "Did you mean cvat"),
        (5, {"most": 0}, "above 0"),
    ],
)
def test_what_is_refused_writes_nothing(segmentation_store, tmp_path, out, files, options, message):
    (source := tmp_path / "in").mkdir()
    write_images(source, {f"{number}.png": scene("fog", number) for number in range(files)})
    with pytest.raises(ClRayError, match=message):
        cl_ray.discover(segmentation_store, source, out=out, **options)
    assert not out.exists()


def test_the_workflow_finds_the_same_on_ray(segmentation_store, mixed, tmp_path, monkeypatch, capsys):
    source = shutil.copytree(mixed, tmp_path / "in")
    write_video(source / "drive.mp4", [scene("rain", seed) for seed in range(100, 110)])
    (source / "broken.png").touch()
    monkeypatch.setattr(sys, "argv", ["", str(segmentation_store), str(source), str(tmp_path / "ray")])
    runpy.run_path(str(ROOT / "workflows/discover_conditions.py"))
    assert "47 frames, 14 known, 1 failed files" in capsys.readouterr().out
    cl_ray.discover(segmentation_store, source, out=tmp_path / "here")
    here = [row | {"distance": pytest.approx(row["distance"], rel=1e-3)} for row in table(tmp_path / "here")]
    assert table(tmp_path / "ray") == here
    assert (tmp_path / "ray/group-2/cvat.zip").exists()


def test_real_footage(real, tmp_path, out):
    camvid, bdd = real / "data/camvid", real / "data/bdd"
    classes = "sky building pole road sidewalk tree sign fence car pedestrian bicyclist".split()  # noqa: SIM905
    expert = {"arch": "fpn", "encoder": "tu-test_resnet", "pretrained": False}
    config = {"classes": classes, "ignore": [11], "expert": expert, "train": {"steps": 1, "batch_size": 2}}
    learn_here({**config, "store": tmp_path / "store", "domains": {"day": {"data": camvid / "day"}}})
    for number, folder in enumerate((camvid / "day", camvid / "dusk", bdd / "day", bdd / "night")):
        shutil.copytree(folder / "images/val", tmp_path / f"in/{number}")
    found = cl_ray.discover(tmp_path / "store", tmp_path / "in", out=out, most=1)
    placed = Counter((Path(row["source"]).parent.name, row["group"]) for row in table(out))
    right = [("0", None), ("1", 1), ("2", 2), ("3", 3)]
    assert len(found.groups) == 3 and sum(placed[each] for each in right) >= 0.92 * found.frames
