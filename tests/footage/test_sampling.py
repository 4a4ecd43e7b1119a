import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import cl_ray
from cl_ray.cli import app
from cl_ray.core.errors import ClRayError
from cl_ray.data import read_image
from cl_ray.data.video import still_frames
from tests.prediction.footage import scene, write_images, write_video


def numbers(paths):
    return [int(Path(path).stem.rpartition("-")[2]) for path in paths]


def test_a_fixed_camera_gives_each_change_once(tmp_path, out):
    empty, car = scene("day"), scene("day")
    car[90:110, 20:45] = 250
    video = write_video(tmp_path / "cam.mp4", [empty] * 10 + [car] * 10 + [empty] * 10)
    result = CliRunner().invoke(app, ["sample", str(video), "--out", str(out), "--json"])
    assert numbers(json.loads(result.stdout)["frames"]) == [0, 10]
    with pytest.raises(ClRayError, match="not an empty folder"):
        cl_ray.sample(video, out=out)


def test_frames_are_spread_over_the_whole_video(tmp_path, out):
    video = write_video(tmp_path / "drive.mp4", [scene("day", seed) for seed in range(60)])
    assert [number // 20 for number in numbers(cl_ray.sample(video, out=out, most=3).frames)] == [0, 1, 2]


def test_only_unknown_frames(segmentation_store, scenes, tmp_path, out):
    frames = {
        f"{name}{n}.png": read_image(scenes / name / f"images/train/000{n}.png")
        for name in ("day", "fog")
        for n in range(3)
    }
    source = write_images(tmp_path / "in", frames)
    (source / "broken.mp4").touch()
    found = cl_ray.sample(source, out=out, store=segmentation_store, unknown=True)
    assert {Path(path).name[:3] for path in found.frames} == {"fog"}
    assert all(Path(path).read_bytes() == (source / Path(path).name).read_bytes() for path in found.frames)
    assert (found.seen, len(found.errors)) == (6, 1)


@pytest.mark.parametrize(("options", "message"), [({"unknown": True}, "go together"), ({"most": 0}, "above 0")])
def test_bad_options(photos, out, options, message):
    with pytest.raises(ClRayError, match=message):
        cl_ray.sample(photos, out=out, **options)


def test_negatives_come_from_every_image_and_video(photos):
    write_video(photos / "long.mp4", [scene("day", seed) for seed in range(10, 50)])
    write_video(photos / "parked.mp4", [scene("rain")] * 20)
    stills = still_frames(str(photos), 9)
    sources = [Path(name.split(" frame ")[0]).name for name, _ in stills]
    assert sources == ["day9.png", "day10.jpg", "night.png", *["long.mp4"] * 5, "parked.mp4"]
    assert {read_image(image).shape for _, image in stills} == {(128, 160, 3)}


def test_one_frame_is_counted_in_the_singular(photos, out):
    result = CliRunner().invoke(app, ["sample", str(photos), "--out", str(out), "--most", "1"])
    assert result.stdout == f"1 distinct frame of 3: {out}\n"


def test_a_urls_query_stays_out_of_the_name(camera, photos, out):
    found = cl_ray.sample(f"{camera.url}/photos/day9.png?key=hunter2", out=out)
    assert found.frames == [str(out / "day9.png")]


def test_a_store_chooses_a_frame_of_each_kind(segmentation_store, tmp_path, out):
    drive = ["day"] * 14 + ["fog"] * 2 + ["day"] * 6 + ["night"] * 2
    video = write_video(tmp_path / "drive.mp4", [scene(name, seed) for seed, name in enumerate(drive)])
    chosen = numbers(cl_ray.sample(video, out=out, store=segmentation_store, most=3).frames)
    assert sorted(drive[number] for number in chosen) == ["day", "fog", "night"]
    assert (out / "manifest.csv").read_text().splitlines() == [
        "file,source,frame,time",
        *(f"drive/drive-{number:06d}.jpg,{video},{number},{number / 10}" for number in chosen),
    ]
