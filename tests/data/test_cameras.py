"""What cameras write: deep pixels, JPEGs without an end, HEIC, CCTV's containers and RTSP."""

import io
import threading
from fractions import Fraction

import av
import cv2
import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from cl_ray.core.errors import DataError
from cl_ray.data import check_dataset, frames, read_image
from cl_ray.data.frames import read_frames
from cl_ray.data.scenes import generate_scene
from cl_ray.data.video import list_footage
from tests.data.layouts import encoded, noise, opened, write
from tests.data.rtsp import rtsp_camera

STREET = generate_scene("day", 0, (96, 64)).image


def close(first, second):
    return first.shape == second.shape and np.abs(first.astype(int) - second).mean() < 8


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("suffix", [".png", ".tiff"])
@pytest.mark.parametrize("grey", [True, False])
def test_a_sensors_depth_is_recognised(bits, suffix, grey):
    shown = noise()[..., :1].repeat(3, axis=2) if grey else noise()
    deep = shown.astype(np.uint16) << (bits - 8) | (bits > 8)
    assert np.array_equal(
        read_image(cv2.imencode(suffix, deep[..., 0] if grey else deep[..., ::-1])[1].tobytes()), shown
    )
    assert np.array_equal(read_image(deep), shown)
    assert np.array_equal(read_image(np.dstack([deep, deep[..., 0] | 65535])), shown)


@pytest.mark.parametrize("factor", [256, 257])
def test_a_dark_frame_that_was_widened_stays_dark(factor):
    dark = noise()[..., 0] // 8
    assert np.array_equal(read_image(encoded(dark.astype(np.uint16) * factor))[..., 0], dark)


@pytest.mark.parametrize("offset", [7300, 29315])
def test_thermal_frames_use_every_grey_despite_dead_pixels(offset):
    heat = np.tile(np.arange(100, dtype=np.uint16), (40, 1)) + offset
    heat[0, :2] = 0, 65535
    row = read_image(encoded(heat, ".tif"))[1, :, 0]
    assert (row[0], row[-1], len(set(row))) == (0, 255, 100)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("pixels", [STREET, STREET[..., 0]], ids=["colour", "grey"])
def test_a_jpeg_may_lack_its_end_marker_but_no_more(tmp_path, options, pixels):
    content = encoded(pixels, ".jpg", **options)
    for cut in (1, 2):
        assert np.array_equal(read_image(content[:-cut]), read_image(content))
    assert not check_dataset(opened(write(tmp_path, {"a.jpg": content[:-2]}), labelled=False)).problems
    for cut in range(8, 200, 7):
        with pytest.raises(DataError, match="truncated"):
            read_image(content[:-cut])


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_phones_heic_is_read_upright(tmp_path, orientation):
    photo, file = Image.fromarray(STREET), io.BytesIO()
    exif = Image.Exif()
    exif[0x0112] = orientation
    pillow_heif.encode("RGB", photo.size, photo.tobytes(), file, quality=95, exif=exif.tobytes())
    upright = np.rot90(STREET, -(orientation == 6))
    assert close(read_image(write(tmp_path, {"IMG_1.HEIC": file.getvalue()}) / "IMG_1.HEIC"), upright)
    assert check_dataset(opened(tmp_path, labelled=False)).sizes == {upright.shape[1::-1]: 1}
    with pytest.raises(DataError, match="damaged or truncated"):
        read_image(file.getvalue()[:-200])


@given(st.integers(0, 7))
def test_a_damaged_png_is_not_told_to_be_a_png(tmp_path_factory, place):
    content = bytearray(encoded(noise()))
    content[place] = 0
    with pytest.raises(DataError, match="damaged") as error:
        read_image(write(tmp_path_factory.mktemp("damaged"), {"a.png": bytes(content)}) / "a.png")
    assert "Use JPEG or PNG" not in str(error.value)


def write_clip(path, container, codec, aspect=None):
    with av.open(str(path), "w", container) as file:
        stream = file.add_stream(codec, 25, width=96, height=64)
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for _ in range(3):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(STREET, "rgb24")))
        file.mux(stream.encode())
    return str(path)


@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [
        ("a.ASF", "asf", "wmv2"),
        ("a.264", "h264", "libx264"),
        ("a.dav", "h264", "libx264"),
        ("a.vob", "vob", "mpeg2video"),
    ],
)
def test_recorders_files_are_videos(tmp_path, name, container, codec):
    path = write_clip(tmp_path / name, container, codec)
    assert list_footage(tmp_path).sources == [path]
    assert [close(frame.pixels, STREET) for frame in read_frames(path)] == [True] * 3


@pytest.mark.parametrize(("aspect", "width"), [(Fraction(2), 192), (Fraction(8, 9), 85)])
@pytest.mark.parametrize("container", ["mp4", "matroska", "h264"])
def test_frames_have_the_shape_that_a_player_shows(tmp_path, container, aspect, width):
    path = write_clip(tmp_path / "a.mp4", container, "libx264", aspect)
    assert {frame.pixels.shape for frame in read_frames(path)} == {(64, width, 3)}


def test_footage_accounts_for_every_file(tmp_path):
    read = ["a.jpg", "a.png", "clips/b.mp4", "viz/own.jpg"]
    left_out = {
        "masks": ["masks/a.png"],
        "previews that a tool drew": ["a_overlay.jpg", "viz/a.jpg"],
        "files that are no image or video": ["clips/b.idx"],
        "pictures in a format that is not read": ["c.CR2"],
        "archives, which are not unpacked": ["more.zip"],
    }
    write(tmp_path, dict.fromkeys([*read, *(name for names in left_out.values() for name in names)], b"x"))
    footage = list_footage(tmp_path)
    assert footage.sources == [f"{tmp_path}/{name}" for name in read]
    assert footage.left_out == {reason: [f"{tmp_path}/{name}" for name in names] for reason, names in left_out.items()}


def test_rtsp_goes_by_tcp_and_on_after_a_break(monkeypatch):
    monkeypatch.setattr(frames, "RECONNECT_SECONDS", 0.5)
    monkeypatch.setattr(frames, "_RETRY_SECONDS", 0.05)
    seen = []
    with rtsp_camera([STREET] * 10, sessions=2) as camera, pytest.raises(DataError, match="did not come back") as error:
        for frame in read_frames(camera.url):
            seen.append(frame)
    assert [transport.split(";")[0] for transport in camera.transports] == ["RTP/AVP/TCP"] * 2
    assert len(seen) >= 18
    assert [frame.number for frame in seen] == list(range(len(seen)))
    assert (np.diff([frame.time for frame in seen]) > 0).all()
    assert all(close(frame.pixels, STREET) for frame in seen)
    assert "hunter2" not in str(error.value)


def test_waiting_for_a_camera_can_be_stopped_and_a_wrong_address_is_not_waited_for():
    stop = threading.Event()
    stop.set()
    with rtsp_camera([STREET] * 10, sessions=1) as camera:
        assert len(list(read_frames(camera.url, stop=stop))) >= 9
        with pytest.raises(DataError, match="cannot be read"):
            list(read_frames(camera.url))
