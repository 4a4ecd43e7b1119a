import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from cl_ray.io.cache import DiskCache

FEATURES, GRAPHS = DiskCache("features"), DiskCache("graphs")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("CL_RAY_CACHE_DIR", str(tmp_path))


def test_sections_have_their_own_keys_and_one_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("CL_RAY_CACHE_BYTES", "350")
    (foreign := tmp_path / "blobs" / ("0" * 64)).parent.mkdir()
    foreign.write_bytes(bytes(1000))
    FEATURES.put("../ночь", b"f" * 100)
    GRAPHS.put("../ночь", b"g" * 100)
    GRAPHS.put("second", bytes(100))
    for entry in tmp_path.glob("*/*"):
        os.utime(entry, (0, int(entry.read_bytes() == bytes(100))))
    assert FEATURES.get("../ночь") == b"f" * 100
    FEATURES.put("third", bytes(100))
    assert (FEATURES.get("../ночь"), GRAPHS.get("../ночь")) == (b"f" * 100, None)
    assert foreign.exists()


def test_racing_writers_never_show_a_reader_part_of_an_entry():
    contents = [bytes([number]) * 200_000 for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        seen = set(pool.map(lambda content: FEATURES.put("key", content) or FEATURES.get("key"), contents * 3))
    assert seen <= set(contents)


@pytest.mark.parametrize(
    ("variables", "makes"), [({}, 1), ({"CL_RAY_CACHE_BYTES": "0"}, 2), ({"CL_RAY_CACHE_DIR": os.devnull}, 2)]
)
def test_a_file_is_made_once_or_each_time_if_it_cannot_be_kept(monkeypatch, variables, makes):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    made = []
    for _ in range(2):
        with GRAPHS.file("key", lambda path: made.append(path.write_bytes(b"graph"))) as path:
            assert path.read_bytes() == b"graph"
    assert len(made) == makes


def test_a_file_that_was_cut_short_is_not_kept():
    def make(path):
        path.write_bytes(b"gra")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), GRAPHS.file("key", make):
        pass
    assert GRAPHS.get("key") is None
