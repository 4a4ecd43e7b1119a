"""The store's rules, on disk and on S3."""

import errno
import json
import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
import s3fs
from botocore.exceptions import ClientError, NoCredentialsError
from hypothesis import given
from hypothesis import strategies as st

import cl_ray
from cl_ray.core.errors import StoreError
from cl_ray.io import files, writing
from cl_ray.store import Manifest, Network, RouterRecord, Store, Version, objects
from cl_ray.store.changes import publish


def create(location):
    store = Store(location)
    store.create(Manifest(task="segmentation", router=RouterRecord(kind="autoencoder")))
    return store


@pytest.fixture(params=["disk", "s3"])
def empty(request, tmp_path):
    return create(
        tmp_path / "store" if request.param == "disk" else f"{request.getfixturevalue('s3')}/{uuid.uuid4().hex}"
    )


def version(store, name, number):
    weights = store.objects.put(f"{name} {number}".encode())
    network = Network(kind="smp", architecture={}, classes=("road",), preprocessing={}, weights=weights)
    return Version(id=f"{number:012x}", name=name, kind="domain", settings={}, inputs={}, networks=(network,))


def add(store, name, number, reason=None):
    return publish(store, version(store, name, number), store.manifest().entries.get(name), lambda manifest: reason)


def live(store):
    return {name: int(found.id, 16) for name, found in store.live(store.manifest(), "domain").items()}


def overwrite(location, content):
    fs, path = files.filesystem(location)
    fs.pipe_file(path, content)


def test_every_change_is_a_revision_that_can_be_read(empty):
    add(empty, "day", 1)
    add(empty, "day", 2)
    cl_ray.remove(empty.location, "day")
    cl_ray.rollback(empty.location, "day")
    cl_ray.rollback(empty.location, "day")
    states = [live(Store(f"{empty.location}@{revision}")) for revision in range(1, 7)]
    assert states == [{}, {"day": 1}, {"day": 2}, {}, {"day": 2}, {"day": 1}]
    assert [row["action"].split()[0] for row in cl_ray.history(empty.location)][3:] == [
        "remove",
        "rollback",
        "rollback",
    ]
    with pytest.raises(StoreError, match="past revision"):
        cl_ray.remove(f"{empty.location}@2", "day")
    with pytest.raises(StoreError, match="no revision 9"):
        cl_ray.history(f"{empty.location}@9")


def test_racing_writers_on_different_names_all_succeed(empty):
    names = [f"domain{index}" for index in range(6)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda name: publish(Store(empty.location), version(empty, name, 1), None), names))
    assert live(empty) == dict.fromkeys(names, 1)
    assert empty.revisions() == list(range(1, 8))


def test_a_writer_that_loses_the_race_retries_unless_its_name_changed(empty):
    def overtaken_by(name):
        rivals = [name]
        return lambda manifest: rivals and add(empty, rivals.pop(), 7) and None

    publish(empty, version(empty, "day", 1), None, overtaken_by("night"))
    with pytest.raises(StoreError, match="fog was changed by another command"):
        publish(empty, version(empty, "fog", 1), None, overtaken_by("fog"))
    assert live(empty) == {"day": 1, "night": 7, "fog": 7}


@pytest.mark.parametrize("code", ["PreconditionFailed", "ConditionalRequestConflict", "InternalError"])
def test_the_file_says_who_won_however_s3_words_the_refusal(s3, monkeypatch, code):
    def refuse(*arguments, **options):
        raise s3fs.errors.translate_boto_error(ClientError({"Error": {"Code": code}}, "PutObject"))

    writing.write(location := f"{s3}/{code}", b"first")
    monkeypatch.setattr(files.filesystem(s3)[0], "pipe_file", refuse)
    assert [writing.claim(location, content) for content in (b"first", b"second")] == [True, False]
    with pytest.raises(StoreError, match="cannot be written"):
        writing.claim(f"{location}-absent", b"first")


@pytest.mark.parametrize(
    ("call", "use"),
    [("ls", cl_ray.describe), ("pipe_file", create), ("find", cl_ray.gc), ("find", writing.delete)],
)
def test_a_backends_own_errors_name_the_store(s3, monkeypatch, call, use):
    def refuse(*arguments, **options):
        raise NoCredentialsError

    monkeypatch.setattr(files.filesystem(s3)[0], call, refuse)
    with pytest.raises(StoreError, match=r"/locked.* cannot be .*: Unable to locate credentials"):
        use(f"{s3}/locked")


def test_a_stores_password_is_never_shown():
    location = f"memory://me:secret@host/{uuid.uuid4().hex}"
    with pytest.raises(StoreError, match=r"^memory://\*\*\*@host/\w+ is not a store"):
        cl_ray.describe(location)
    assert cl_ray.describe(create(location).location)["store"] == location.replace("me:secret", "***")


@pytest.mark.parametrize("cut", range(3))
def test_publishing_cut_short_at_any_write_leaves_the_earlier_state(empty, monkeypatch, cut):
    add(empty, "day", 1)
    allowed = iter(range(cut))

    original = writing._write

    def write(*arguments, **options):
        if next(allowed, None) is None:
            raise KeyboardInterrupt
        original(*arguments, **options)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(writing, "_write", write)
        add(empty, "day", 2)
    assert live(Store(empty.location)) == {"day": 1}
    assert len(cl_ray.gc(empty.location, min_age=-5).files) == cut
    add(empty, "day", 2)
    assert live(empty) == {"day": 2}


@pytest.mark.parametrize("call", ["fsync", "replace", "link"])
def test_a_full_disk_is_named_and_leaves_the_earlier_state(tmp_path, monkeypatch, call):
    add(store := create(tmp_path), "day", 1)

    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(StoreError, match="No space left"):
        patch.setattr(os, call, full)
        add(store, "day", 2)
    assert live(store) == {"day": 1}
    assert not list(tmp_path.rglob("*.partial"))


def test_corrupted_files_are_named_and_never_loaded(empty):
    add(empty, "day", 1)
    weights = empty.live(empty.manifest(), "domain")["day"].networks[0].weights
    overwrite(empty.objects.location(weights, objects.TENSORS), b"day 9")
    with pytest.raises(StoreError, match=f"{weights}.safetensors is corrupted"):
        empty.objects.get(weights)
    manifest = f"{empty.location}/revisions/00000002.json"
    for damaged in (files.read_bytes(manifest).replace(b'"day"', b'"dax"'), b"", b"[]"):
        overwrite(manifest, damaged)
        with pytest.raises(StoreError, match=r"00000002\.json is corrupted"):
            empty.manifest()


def test_a_newer_format_is_refused_with_the_reason(empty):
    overwrite(f"{empty.location}/revisions/00000002.json", json.dumps({"format": 99}).encode())
    with pytest.raises(StoreError, match="format 99, from a newer cl-ray"):
        cl_ray.describe(empty.location)


def test_gc_keeps_the_past_unless_told_and_touches_only_its_own_files(empty):
    add(empty, "day", 1)
    add(empty, "day", 2)
    add(empty, "day", 3, "doubtful")
    empty.objects.put(b"a running job's weights")
    overwrite(f"{empty.location}/objects/notes.txt", b"mine")
    assert cl_ray.gc(empty.location).files == []
    assert cl_ray.gc(empty.location, keep=1).files == [f"objects/{objects.checksum(b'day 1')}.safetensors"]
    with pytest.raises(StoreError, match="gc --keep"):
        cl_ray.rollback(empty.location, "day")
    cl_ray.promote(empty.location, "day")
    assert live(empty) == {"day": 3}


def test_gc_spares_all_that_a_long_command_wrote_while_it_still_checkpoints(tmp_path):
    store = create(tmp_path)
    part = store.objects.location(store.objects.put(b"a finished job's router part"), objects.TENSORS)
    writing.write(checkpoint := f"{store.jobs}/{'0' * 16}/checkpoint", b"step 9000")
    os.utime(part, (0, 0))
    assert cl_ray.gc(tmp_path).files == []
    os.utime(checkpoint, (0, 0))
    assert [f"{tmp_path}/{name}" for name in cl_ray.gc(tmp_path).files] == [checkpoint, part]
    assert not (files.exists(checkpoint) or files.exists(part))


@given(st.lists(st.sampled_from(["publish", "stage", "promote", "rollback", "remove"]), max_size=12))
def test_any_sequence_of_changes_acts_as_a_stack(tmp_path_factory, actions):
    store = create(tmp_path_factory.mktemp("store"))
    stack, staged = [], None
    for number, action in enumerate(actions, 1):
        current = stack[-1] if stack else None
        if action in ("publish", "stage"):
            add(store, "day", number, "held" if action == "stage" else None)
            stack, staged = ([*stack, number], None) if action == "publish" else (stack, number)
        elif {"promote": staged, "rollback": stack, "remove": current or staged}[action]:
            getattr(cl_ray, action)(store.location, "day")
            stack = {"promote": [*stack, staged], "rollback": stack[:-1], "remove": stack + [None] * bool(current)}[
                action
            ]
            staged = staged if action == "rollback" else None
        else:
            with pytest.raises(StoreError):
                getattr(cl_ray, action)(store.location, "day")
        assert live(store).get("day") == (stack[-1] if stack else None)
