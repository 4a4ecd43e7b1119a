import multiprocessing
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from cl_ray.core.errors import DataError, redact
from cl_ray.data import TooLarge, check_dataset
from cl_ray.io import archives, files
from tests.data import layouts
from tests.data.layouts import opened, write, zipped


def put(location, content):
    fs, path = files.filesystem(location)
    fs.pipe_file(path, content)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zip_members_across_threads_and_forks(tmp_path, compression):
    contents = {f"é/{number}.bin": bytes([number]) * 100 * number for number in range(200)}
    write(tmp_path, {"a.zip": zipped(contents, compression)})
    locations = [f"{tmp_path}/a.zip!/{name}" for name in contents]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(files.read_bytes, locations)) == list(contents.values())
    with multiprocessing.get_context("fork").Pool(2) as processes:
        assert processes.map(files.read_bytes, locations) == list(contents.values())


def test_threads_share_one_reading_of_a_zips_directory(tmp_path):
    write(tmp_path, {"a.zip": zipped({"x": b"x"})})
    together = threading.Barrier(4)

    def read(_):
        together.wait()
        return files.read_bytes(f"{tmp_path}/a.zip!/x")

    with mock.patch.object(archives, "_read_index", wraps=archives._read_index) as spy, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(4))) == [b"x"] * 4
    assert spy.call_count == 1


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_with_backslashes_is_listed_read_and_streamed(tmp_path, compression):
    write(tmp_path, {"a.zip": zipped({"set\\": b"", "set\\a.txt": b"a", "set\\b.txt": b"0123456789"}, compression)})
    assert files.walk(f"{tmp_path}/a.zip!/set") == ["a.txt", "b.txt"]
    assert files.read_bytes(f"{tmp_path}/a.zip!/set/a.txt") == b"a"
    with files.stream(f"{tmp_path}/a.zip!/set/b.txt") as member:
        assert member.read() == b"0123456789"
        member.seek(7)
        assert member.read() == b"789"


def test_a_zip_that_is_changed_damaged_or_too_large(tmp_path):
    location = f"{tmp_path}/a.zip!/x"
    for content in (b"first", b"second"):
        write(tmp_path, {"a.zip": zipped({"x": content})})
        assert files.read_bytes(location) == content
    with pytest.raises(TooLarge, match="has 6 bytes"):
        files.read_bytes(location, limit=5)
    for content, cause in ((zipped({"x": b"good"}).replace(b"good", b"evil"), "CRC"), (b"PK", "not a zip file")):
        write(tmp_path, {"a.zip": content})
        with pytest.raises(DataError, match=cause):
            files.read_bytes(location)


def test_the_cache_is_used_but_never_for_a_changed_object(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("CL_RAY_CACHE_DIR", str(tmp_path))
    put(f"{s3}/cache/a", b"one")
    assert files.read_bytes(f"{s3}/cache/a") == b"one"
    (entry,) = tmp_path.glob("objects/*")
    entry.write_bytes(b"hit")
    assert files.read_bytes(f"{s3}/cache/a") == b"hit"
    put(f"{s3}/cache/a", b"two")
    assert files.read_bytes(f"{s3}/cache/a") == b"two"


def test_the_cache_is_bounded(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("CL_RAY_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("CL_RAY_CACHE_BYTES", "350")
    for number in range(6):
        put(f"{s3}/bounded/{number}", bytes([number]) * 100)
        files.read_bytes(f"{s3}/bounded/{number}")
    assert sorted(entry.read_bytes()[0] for entry in tmp_path.glob("objects/*")) == [3, 4, 5]


@pytest.mark.parametrize("task", ["segmentation", "detection"])
def test_a_dataset_on_s3_equals_the_local_one(s3, tmp_path, task):
    for path in layouts.shift(tmp_path, 2, 1, ["fog"]).rglob("*.*"):
        put(f"{s3}/shift [{task}]/{path.relative_to(tmp_path)}", path.read_bytes())
    remote, local = (check_dataset(opened(root, task)) for root in (f"{s3}/shift [{task}]", tmp_path))
    assert (remote.fingerprint, remote.errors) == (local.fingerprint, [])
    with pytest.raises(DataError, match="does not exist"):
        opened(f"{s3}/nothing")


@pytest.mark.parametrize("uri", ["memory://me:secret@host/a", "memory://me:se/secret@host/a", "memory://a?sig=secret"])
def test_errors_hide_credentials(uri):
    for attempt in (files.read_bytes, opened):
        with pytest.raises(DataError, match=r"\*\*\*") as caught:
            attempt(uri)
        assert "secret" not in str(caught.value)
        assert caught.value.__cause__ is None
    assert redact("s3://bucket/store@3") == "s3://bucket/store@3"
