import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import fsspec
import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image
from pycocotools.coco import COCO
from typer.testing import CliRunner

import cl_ray
from cl_ray.cli import app
from cl_ray.core.errors import ClRayError
from cl_ray.store import Store
from cl_ray.store.changes import publish
from cl_ray.tasks.predict import batch
from cl_ray.tasks.predict.inputs import output_names
from cl_ray.tasks.predict.pipeline import Pipeline
from tests.prediction.footage import rows, scene, write_images


def assert_current(store, out):
    """Every row is what the store now says of its file."""
    model = cl_ray.load(store)
    for row in rows(out):
        expected = model.predict(row["source"])
        assert (row["domain"], row["version"], row["unknown"]) == (expected.domain, expected.version, expected.unknown)
        assert {each["domain"]: each["distance"] for each in row["distances"]} == expected.scores
        assert row["distances"][0]["domain"] == expected.domain
        assert tuple(row["classes"]) == expected.classes
        assert np.array_equal(Image.open(row["mask"]), expected.mask)


def test_the_command_predicts_a_folder_without_ray(segmentation_store, photos, out):
    (photos / "broken.jpg").write_bytes(b"not a picture")
    script = "import atexit, sys, cl_ray.cli; atexit.register(lambda: print('ray' in sys.modules, file=sys.stderr))"
    arguments = ["predict", segmentation_store, photos, "--out", out, "--pictures", "--json"]
    run = subprocess.run([sys.executable, "-c", script + "; cl_ray.cli.main()", *arguments], capture_output=True)
    assert run.returncode == 0, run.stderr
    assert run.stderr.split()[-1] == b"False"
    assert json.loads(run.stdout)["domains"] == {"day": 2, "night": 1}
    assert [Path(row["source"]).name for row in rows(out)] == ["broken.jpg", "day9.png", "day10.jpg", "night.png"]
    broken, *_, night = rows(out)
    assert "broken.jpg is not an image" in broken["error"]
    assert (broken["mask"], broken["domain"]) == (None, None)
    assert (night["mask"], night["frame"], night["time"]) == (str(out / "masks/late/night.png"), 0, None)
    assert Image.open(out / "pictures/late/night.jpg").size == (160, 128)


def test_a_rerun_does_only_what_changed(segmentation_store, photos, out):
    def reused():
        summary = cl_ray.predict(segmentation_store, photos, out=out)
        assert_current(segmentation_store, out)
        return summary.reused, summary.frames

    assert reused() == (0, 3)
    written = (out / "masks/day10.png").stat().st_mtime_ns
    assert reused() == (3, 3)
    write_images(photos, {"day9.png": scene("night", 7), "new.png": scene("day", 8)})
    assert reused() == (2, 4)
    (photos / "new.png").unlink()
    (out / "masks/late/night.png").unlink()
    assert reused() == (2, 3)
    assert (out / "masks/day10.png").stat().st_mtime_ns == written


def test_a_rerun_follows_the_store_and_the_options(store, photos, out):
    cl_ray.predict(store, photos, out=out)
    cl_ray.predict(store, photos, out=out, domain="night")
    assert {row["domain"] for row in rows(out)} == {"night"}
    assert cl_ray.predict(store, photos, out=out).reused == 0
    cl_ray.remove(store, "night")
    assert cl_ray.predict(store, photos, out=out).domains == {"day": 3}
    assert_current(store, out)


def test_an_interrupted_run_resumes(segmentation_store, photos, out, monkeypatch):
    monkeypatch.setattr(batch, "CHUNK", 2)
    cl_ray.predict(segmentation_store, photos, out=out, domain="night")
    run = Pipeline.run

    def interrupted(self, chunk, advance):
        if len(chunk) == 1:
            raise KeyboardInterrupt
        return run(self, chunk, advance)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Pipeline, "run", interrupted)
        cl_ray.predict(segmentation_store, photos, out=out)
    assert not (out / "predictions.parquet").exists()
    assert cl_ray.predict(segmentation_store, photos, out=out).reused == 2
    assert_current(segmentation_store, out)


@pytest.mark.parametrize(
    "paths",
    [["a.jpg", "a.png"], ["a.jpg", "A.jpg"], ["a.mp4", "a/000001.jpg"], ["é.jpg", "e\u0301.jpg"], ["x/a.jpg", "a.jpg"]],
)
def test_inputs_never_share_an_output(paths):
    first, second = (name.casefold() for name in output_names("/in", [f"/in/{path}" for path in paths]))
    assert not f"{second}/".startswith(f"{first}/")


def test_odd_names_stay_text(segmentation_store, tmp_path, out):
    names = ["[a]*.png", "$(b) #1.png", os.fsdecode(b"caf\xe9.png")]
    cl_ray.predict(segmentation_store, write_images(tmp_path / "in[1]", dict.fromkeys(names, scene("day"))), out=out)
    assert sum(Path(row["mask"]).is_file() for row in rows(out)) == 3


def test_outputs_inside_the_source_are_not_inputs(segmentation_store, photos):
    cl_ray.predict(segmentation_store, photos, out=photos / "out", pictures=True)
    assert cl_ray.predict(segmentation_store, photos, out=photos / "out", pictures=True).files == 3


def test_a_datasets_masks_are_not_overwritten(segmentation_store, scenes, tmp_path):
    dataset = shutil.copytree(scenes / "day", tmp_path / "day")
    with pytest.raises(ClRayError, match="masks is not from `cl-ray predict`"):
        cl_ray.predict(segmentation_store, dataset / "images", out=dataset)


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("missing", {}, "does not exist"),
        ("photos", {"domain": "nite"}, "no live domain named 'nite'"),
        ("photos", {"coco": True}, "--coco needs boxes"),
        ("photos", {"classes": ["car"]}, "this is a segmentation store"),
        ("photos", {"staged": "day"}, "no staged version of day"),
        ("photos", {"backend": "tensorrt"}, "backend"),
        ("photos", {"backend": "onnxruntime-int8", "precision": "fp32"}, "does not run in fp32"),
        ("photos", {"track": True}, "--track needs boxes"),
        ("photos", {"confidence": 2}, "confidence: should be less"),
        ("photos", {"picture": True}, "Did you mean pictures"),
    ],
)
def test_a_bad_request_writes_nothing(segmentation_store, photos, out, source, options, message):
    with pytest.raises(ClRayError, match=message):
        cl_ray.predict(segmentation_store, photos.with_name(source), out=out, **options)
    assert not out.exists()


def test_nothing_but_bad_files_is_an_error(segmentation_store, tmp_path, out):
    (tmp_path / "empty.png").touch()
    with pytest.raises(ClRayError, match=r"empty\.png is empty"):
        cl_ray.predict(segmentation_store, tmp_path / "empty.png", out=out)
    assert len(rows(out)) == 1


def test_a_zip_file(segmentation_store, photos, out):
    archive = shutil.make_archive(photos, "zip", photos)
    cl_ray.predict(segmentation_store, archive, out=out)
    assert cl_ray.predict(segmentation_store, archive, out=out).reused == 3
    assert (out / "masks/late/night.png").exists()
    assert_current(segmentation_store, out)


def test_object_storage(segmentation_store, photos, s3):
    fs, source, out = fsspec.filesystem("s3"), f"{s3}/predict/in", f"{s3}/predict/out"
    fs.put(str(photos), source, recursive=True)
    cl_ray.predict(segmentation_store, source, out=out)
    fs.put_file(photos / "late/night.png", f"{source}/day9.png")
    summary = cl_ray.predict(segmentation_store, source, out=out)
    assert (summary.reused, summary.domains) == (2, {"day": 1, "night": 2})
    fs.invalidate_cache()
    masks = pq.read_table(summary.table.removeprefix("s3://"), filesystem=fs)["mask"].to_pylist()
    assert fs.cat_file(masks[0]) == fs.cat_file(masks[2]) != fs.cat_file(masks[1])


def test_boxes_in_parquet_and_coco(detection_store, box_scenes, out):
    source = box_scenes / "day/images/val"
    for reused in (0, 6):
        assert cl_ray.predict(detection_store, source, out=out, coco=True, confidence=0).reused == reused
    expected = cl_ray.load(detection_store).predict(sorted(source.iterdir()), confidence=0)
    coco = COCO(out / "coco.json")
    assert coco.anns
    for number, (row, prediction) in enumerate(zip(rows(out), expected, strict=True), 1):
        assert [(d["label"], tuple(d["box"])) for d in row["detections"]] == [
            (d.label, d.box) for d in prediction.detections
        ]
        assert coco.imgs[number]["file_name"] == Path(row["source"]).name
        for annotation, detection in zip(coco.imgToAnns[number], prediction.detections, strict=True):
            x, y, width, height = annotation["bbox"]
            assert (x, y, x + width, y + height) == pytest.approx(detection.box)
            assert coco.cats[annotation["category_id"]]["name"] == detection.label


def test_a_class_filter_keeps_those_boxes_and_changes_none(detection_store, box_scenes, out):
    model, images = cl_ray.load(detection_store), sorted((source := box_scenes / "shuttle/images/val").iterdir())
    everything = [prediction.detections for prediction in model.predict(images, confidence=0.05)]
    wanted = [[found for found in each if found.label in ("shuttle", "person")] for each in everything]
    assert any(wanted) and wanted != everything
    assert [p.detections for p in model.predict(images, confidence=0.05, classes=["Shuttle", "person"])] == wanted
    arguments = [detection_store, source, "--out", out, "--classes", "Shuttle, person", "--confidence", 0.05]
    assert CliRunner().invoke(app, ["predict", *map(str, arguments)]).exit_code == 0
    assert [[d["label"] for d in row["detections"]] for row in rows(out)] == [[d.label for d in w] for w in wanted]
    with pytest.raises(ClRayError, match="Did you mean shuttle"):
        model.predict(images[0], classes="shutle")


def test_coco_paths_start_at_the_source(detection_store, photos, tmp_path):
    archive = shutil.make_archive(tmp_path / "drive", "zip", photos)
    everything = ["day9.png", "day10.jpg", "late/night.png"]
    for source, paths in ((photos, everything), (archive, everything), (photos / "late/night.png", ["night.png"])):
        cl_ray.predict(detection_store, source, out=tmp_path / "out", coco=True)
        assert [image["file_name"] for image in COCO(tmp_path / "out/coco.json").imgs.values()] == paths


def test_a_staged_version_answers_only_when_asked_for(store, photos, out):
    opened = Store(store)
    live = opened.live(manifest := opened.manifest(), "domain")
    waiting = live["day"].model_copy(update={"id": "0" * 12, "networks": live["night"].networks})
    publish(opened, waiting, manifest.entries["day"], lambda manifest: "it is on trial")
    for staged, version in ((None, live["day"].id), ("day", waiting.id)):
        cl_ray.predict(store, photos, out=out, staged=staged)
        assert {row["version"] for row in rows(out) if row["domain"] == "day"} == {version}


def test_every_file_is_predicted_or_counted(segmentation_store, photos):
    (photos / "notes.txt").write_text("wet")
    Image.new("RGB", (1, 1_100_000)).save(photos / "thin.png")
    Image.new("RGB", (1, 60_000)).save(photos / "thin-enough.png")
    for _ in range(2):
        summary = cl_ray.predict(segmentation_store, photos, out=photos / "predicted", pictures=True)
        assert (summary.frames, summary.errors, list(summary.left_out.values())) == (4, 1, [1])
        assert "thin.png" in summary.first_error and "1x1,100,000" in summary.first_error.replace(
            "1100000", "1,100,000"
        )


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="it needs a device that is always full")
def test_a_full_disk_names_the_file(segmentation_store, photos, out):
    cl_ray.predict(segmentation_store, photos, out=out)
    (out / "masks/day9.png").unlink()
    (out / "masks/day9.png").symlink_to("/dev/full")
    with pytest.raises(ClRayError, match=r"masks/day9\.png cannot be written: No space left"):
        cl_ray.predict(segmentation_store, photos, out=out, domain="day")
