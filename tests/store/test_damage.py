"""A store that has lost a file says so, and can go on."""

import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

import cl_ray
from cl_ray.cli import app
from cl_ray.core.errors import StoreError
from cl_ray.store.integrity import whole_version
from cl_ray.store.objects import RECORD, TENSORS, checksum
from tests.store.test_rules import add, create, empty, live, overwrite  # noqa: F401 - a fixture


@pytest.fixture
def days(tmp_path):
    """Revisions 2 and 3 publish day 1 and day 2, and 4 publishes night."""
    store = create(tmp_path)
    for name, number in (("day", 1), ("day", 2), ("night", 1)):
        add(store, name, number)
    return store


def weights(store, text):
    return Path(store.objects.location(checksum(text.encode()), TENSORS))


def record(store, revision):
    return Path(store.objects.location(store.manifest(revision).entries["day"].live, RECORD))


def cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_verify_reads_every_file(empty):  # noqa: F811
    add(empty, "day", 1)
    add(empty, "day", 2)
    cl_ray.gc(empty.location, keep=1)
    found = cl_ray.verify(empty.location)
    assert (found.ok, found.checked, found.collected, found.damage) == (True, 6, 1, [])
    overwrite(empty.objects.location(checksum(b"day 2"), TENSORS), b"day 3")
    found = cl_ray.verify(empty.location)
    assert not found.ok and [(each.fault, each.used_by) for each in found.damage] == [("corrupted", ["day"])]


@pytest.mark.parametrize("lost", ["weights", "record"])
def test_list_and_verify_name_what_is_damaged_and_a_rollback_gets_past_it(days, lost):
    file = weights(days, "day 2") if lost == "weights" else record(days, 3)
    digest = days.manifest().entries["day"].live
    file.unlink()
    assert [row["damaged"] for row in cl_ray.describe(days.location)["domains"]] == [True, False]
    assert cli("list", days.location).stdout.count("damaged: see `cl-ray verify`") == 1
    verified = cli("verify", days.location)
    assert verified.exit_code == 1 and f"{file.name} is missing. It belongs to day." in verified.stdout
    assert whole_version(type(days)(days.location), digest) is None
    cl_ray.rollback(days.location, "day")
    assert json.loads(cli("verify", days.location, "--json").stdout)["ok"]


def test_gc_goes_past_a_damaged_record_and_keeps_what_it_might_use(days):
    (checkpoint := Path(days.jobs, "0" * 16, "checkpoint")).parent.mkdir(parents=True)
    checkpoint.touch()
    record(days, 3).write_text("{")
    collected = cl_ray.gc(days.location, keep=1, min_age=-5)
    assert collected.files == [f"jobs/{'0' * 16}/checkpoint"]
    assert collected.damaged == [f"objects/{record(days, 3).name}"]
    cl_ray.rollback(days.location, "day")
    assert cl_ray.gc(days.location, keep=1, min_age=-5).files == [f"objects/{weights(days, 'day 2').name}"]


@pytest.mark.parametrize("revision", [2, 3, 4])
def test_gc_and_history_go_past_a_damaged_manifest(days, revision):
    (manifest := Path(days.location, f"revisions/{revision:08d}.json")).write_text("")
    assert cl_ray.gc(days.location, min_age=-5).files == []
    assert cl_ray.history(days.location)[revision - 1]["action"] == "(damaged)"
    assert cl_ray.verify(days.location).ok == (revision != 4)
    manifest.unlink()
    cl_ray.gc(days.location, min_age=-5)
    cl_ray.rollback(days.location, "day")
    assert live(days)["day"] == 1 and cl_ray.verify(days.location).damage == []


@pytest.mark.parametrize("use", [cl_ray.gc, cl_ray.verify])
def test_a_newer_format_is_not_taken_for_damage(days, use):
    Path(days.location, "revisions/00000005.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(StoreError, match="from a newer cl-ray"):
        use(days.location)
