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
