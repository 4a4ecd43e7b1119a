import pytest

from tests.prediction.footage import live_camera, scene, write_images


@pytest.fixture
def photos(tmp_path):
    frames = {"day9.png": scene("day", 1), "day10.jpg": scene("day", 2), "late/night.png": scene("night", 3)}
    return write_images(tmp_path / "photos", frames)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def camera(tmp_path):
    with live_camera(tmp_path) as server:
        yield server
