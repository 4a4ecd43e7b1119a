"""What reading from S3 costs, in the requests that its server receives."""

import uuid
from collections import Counter

import fsspec
import pytest
from moto.s3.responses import S3Response

from cl_ray.config import DataSpec, TrainSettings
from cl_ray.data import TooLarge, open_dataset
from cl_ray.data.examples import Split
from cl_ray.io import files, remote
from cl_ray.io.writing import save
from cl_ray.models.yolo.augmentation import mosaics
from tests.data.layouts import zipped


@pytest.fixture
def folder(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("CL_RAY_CACHE_DIR", str(tmp_path))
    return f"{s3}/{uuid.uuid4().hex}"


@pytest.fixture
def received(monkeypatch):
    """The method and the path of each request."""
    requests, setup = [], S3Response.setup_class

    def record(self, request, *arguments, **options):
        if getattr(self, "recorded", None) is not request:
            self.recorded = request
            requests.append((request.method, request.path))
        setup(self, request, *arguments, **options)

    monkeypatch.setattr(S3Response, "setup_class", record)
    return requests


def test_the_cache_is_used_but_never_for_a_changed_object(folder, tmp_path):
    save(f"{folder}/a", b"one")
    assert files.read_bytes(f"{folder}/a") == b"one"
    (entry,) = tmp_path.glob("objects/*")
    entry.write_bytes(entry.read_bytes().replace(b"one", b"hit"))
    assert files.read_bytes(f"{folder}/a") == b"hit"
    save(f"{folder}/a", b"two")
    assert files.read_bytes(f"{folder}/a") == b"two"


def test_the_cache_is_bounded(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("CL_RAY_CACHE_BYTES", "3500")
    for number in range(6):
        save(f"{folder}/{number}", bytes([number]) * 1000)
        files.read_bytes(f"{folder}/{number}")
    assert sorted(entry.read_bytes()[-1] for entry in tmp_path.glob("objects/*")) == [3, 4, 5]


def test_an_object_over_the_limit_is_refused_whether_or_not_it_is_cached(folder):
    save(f"{folder}/a", b"line\nline")
    for _ in range(2):
        with pytest.raises(TooLarge, match="has 9 bytes"):
            files.read_bytes(f"{folder}/a", limit=8)
        assert files.read_bytes(f"{folder}/a", limit=9) == b"line\nline"


@pytest.mark.parametrize("cache_bytes", ["0", "100000000"])
def test_an_uncached_batch_makes_one_request_for_each_file(folder, box_scenes, received, monkeypatch, cache_bytes):
    fsspec.filesystem("s3").put(str(box_scenes / "day"), folder, recursive=True)
    monkeypatch.setenv("CL_RAY_CACHE_BYTES", "0")
    dataset = open_dataset(DataSpec(data=folder), "detection")
    monkeypatch.setenv("CL_RAY_CACHE_BYTES", cache_bytes)
    batches = mosaics(Split.of(dataset, dataset.train), TrainSettings(batch_size=8), 64, 100)
    received.clear()
    batches.at(0)
    assert len(received) > 2 * 8
    assert set(Counter(path for _, path in received).values()) == {1}


def test_a_job_asks_about_an_object_or_an_archive_once(folder, received):
    contents = {f"{number}.txt": bytes([number]) for number in range(6)}
    for name, content in {**contents, "a.zip": zipped(contents)}.items():
        save(f"{folder}/{name}", content)
    locations = [f"{folder}/{inside}{name}" for inside in ("", "a.zip!/") for name in contents]
    assert list(map(files.read_bytes, locations)) == [*contents.values()] * 2
    received.clear()
    with remote.assuming_unchanged():
        assert list(map(files.read_bytes, locations * 3)) == [*contents.values()] * 6
    assert len(received) == len(contents) + 1
