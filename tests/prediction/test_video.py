import itertools
import signal
import tracemalloc
from pathlib import Path

import av
import numpy as np
import pytest

import cl_ray
from cl_ray.core.errors import ClRayError, DataError
from cl_ray.core.results import Detection, Prediction
from cl_ray.data.frames import read_frames
from cl_ray.inference.tracking import Tracker
from cl_ray.tasks.predict.inputs import Input, PredictOptions
from cl_ray.tasks.predict.outputs import Outputs
from cl_ray.tasks.predict.pipeline import Pipeline
from tests.prediction.footage import rows, scene, write_video


def test_a_row_per_frame_and_no_flicker(segmentation_store, tmp_path, out):
    day, night = scene("day"), scene("night")
    video = write_video(tmp_path / "cam.mp4", [day] * 6 + [night, day, night] + [day] * 6 + [night, day] + [night] * 10)
    cl_ray.predict(segmentation_store, video, out=out)
    table = rows(out)
    assert [(row["frame"], row["time"]) for row in table] == [(n, pytest.approx(n / 10)) for n in range(27)]
    assert [domain for domain, _ in itertools.groupby(row["domain"] for row in table)] == ["day", "night"]
    assert len({row["mask"] for row in table if Path(row["mask"]).exists()}) == 27
    drawn = list(read_frames(str(out / "videos/cam.mp4")))
    assert [frame.time for frame in drawn] == pytest.approx([row["time"] for row in table])
    assert np.abs(drawn[0].pixels.astype(int) - day).mean() > 10
    assert cl_ray.predict(segmentation_store, video, out=out).reused == 1


def test_every_and_seconds(segmentation_store, tmp_path, out):
    video = write_video(tmp_path / "a:b.mkv", [scene("day")] * 30)
    cl_ray.predict(segmentation_store, video, out=out, every=0.5, seconds=2, video=False)
    assert [row["frame"] for row in rows(out)] == [0, 5, 10, 15]
    assert not (out / "videos").exists()


def test_a_phones_video_is_turned_upright(tmp_path):
    with av.open(str(tmp_path / "phone.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, width=160, height=128)
        stream.set_display_rotation(90)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(scene("day"), "rgb24")), *stream.encode()])
    (frame,) = read_frames(str(tmp_path / "phone.mp4"))
    assert np.abs(frame.pixels.astype(int) - np.rot90(scene("day"))).mean() < 10


def test_a_damaged_video_keeps_its_frames_and_says_so(segmentation_store, tmp_path, out):
    video = write_video(tmp_path / "in/cut.mp4", [scene("day", seed) for seed in range(20)], movflags="faststart")
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 3 // 4])
    video.with_name("text.mp4").write_text("no video")
    assert cl_ray.predict(segmentation_store, video.parent, out=out).errors == 2
    *good, cut, text = rows(out)
    assert cut["frame"] == len(good) > 5
    assert "cut.mp4" in cut["error"]
    assert "text.mp4 cannot be read" in text["error"]


def test_memory_does_not_grow_with_length(segmentation_store, tmp_path):
    def peak(frames):
        video = write_video(tmp_path / f"{frames}.mp4", [scene("day")] * frames)
        tracemalloc.start()
        try:
            assert sum(1 for _ in pipeline._video(Input(str(video), video.stem, "key", frames))) == frames
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    pipeline = Pipeline(segmentation_store, Outputs(str(tmp_path / "out")), PredictOptions())
    pipeline.model.expert("day")
    assert peak(200) - peak(50) < 50 * scene("day").nbytes


def test_a_stream_is_recorded_without_its_password(segmentation_store, camera, out):
    cl_ray.predict(segmentation_store, f"{camera.url}/live?key=hunter2", out=out, seconds=2.45)
    assert [row["time"] for row in rows(out)] == pytest.approx([n / 10 for n in range(25)])
    assert "hunter2" not in str(rows(out)) + str(list(out.rglob("*")))
    with pytest.raises(ClRayError, match="record of a stream"):
        cl_ray.predict(segmentation_store, f"{camera.url}/live", out=out, seconds=1)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_stopping_a_stream_keeps_what_it_gave(segmentation_store, camera, out, monkeypatch, stop):
    predict, handler = cl_ray.Model.predict, signal.getsignal(stop)

    def stopping(*arguments, **options):
        monkeypatch.undo()
        signal.raise_signal(stop)
        return predict(*arguments, **options)

    monkeypatch.setattr(cl_ray.Model, "predict", stopping)
    summary = cl_ray.predict(segmentation_store, f"{camera.url}/live", out=out)
    assert summary.frames == len(rows(out)) == len(list(read_frames(str(out / "videos/stream.mp4")))) > 1
    assert signal.getsignal(stop) == handler


def test_a_missing_stream_is_named_without_its_password(segmentation_store, camera, out):
    with pytest.raises(DataError, match="404") as error:
        cl_ray.predict(segmentation_store, f"{camera.url}/missing", out=out)
    assert "hunter2" not in str(error.value)


def test_a_file_cannot_lead_to_the_network(camera, tmp_path):
    playlist = tmp_path / "playlist.mp4"
    playlist.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{camera.url}/clip.ts\n#EXT-X-ENDLIST\n")
    with pytest.raises(DataError):
        list(read_frames(str(playlist)))
    assert camera.requests == 0


@pytest.mark.parametrize("kind", ["bytetrack", "botsort", "ocsort"])
def test_objects_keep_their_ids(kind):
    tracker, pixels, ids = Tracker(kind), scene("day"), {"car": set(), "person": set()}
    for step in range(10):
        found = [Detection("car", 0.9, (2 * step, 10, 2 * step + 40, 40)), Detection("person", 0.2, (90, 60, 100, 90))]
        found = [] if step == 5 else found[:: (-1) ** step]
        followed = tracker.follow(pixels, Prediction("day", version="", classes=(), detections=found)).detections
        assert [d.box for d in followed] == [d.box for d in found]
        for detection in followed:
            ids[detection.label] |= {detection.track} - {None}
    assert sorted(map(list, ids.values())) == [[1], [2]]


def test_tracks_reach_the_table(detection_store, tmp_path, out):
    video = write_video(tmp_path / "cam.mp4", [scene("day", 5)] * 4)
    cl_ray.predict(detection_store, video, out=out, track=True, confidence=0)
    first, *_, last = ({d["track"] for d in row["detections"]} for row in rows(out))
    assert first & last - {None}


def test_an_anamorphic_videos_copy_keeps_its_shape(segmentation_store, tmp_path, out):
    video = write_video(tmp_path / "cctv.mp4", [scene("day", seed, (80, 128)) for seed in range(3)], pixel_aspect=2)
    cl_ray.predict(segmentation_store, video, out=out)
    assert {(row["width"], row["height"]) for row in rows(out)} == {(160, 128)}
    with av.open(out / "videos/cctv.mp4") as copy:
        stream = copy.streams.video[0]
        assert (stream.width * (stream.sample_aspect_ratio or 1), stream.height) == (160, 128)
