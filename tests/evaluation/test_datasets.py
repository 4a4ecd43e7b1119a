"""Which frames `evaluate` scores, and how often it reads them."""

from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from cl_ray.config import DataSpec
from cl_ray.core.errors import ConfigError, DataError
from cl_ray.data.scenes import CLASSES, write_scenes
from cl_ray.io import files
from cl_ray.learning.datasets import checked
from cl_ray.tasks.evaluate import datasets


@pytest.fixture
def data(tmp_path):
    return str(write_scenes(tmp_path / "day", "day", train=20, val=0, size=(64, 48)))


def learned_from(data, **others):
    """A model from a release that did not record its frames."""
    fingerprint = checked(DataSpec(data=data, classes=CLASSES), "segmentation").report.fingerprint
    common = {"kind": "domain", "inputs": {"data": fingerprint}, "jobs": {"router": {"frames": 17}}}
    common["networks"] = [SimpleNamespace(classes=CLASSES)]
    domains = {
        name: SimpleNamespace(name=name, source={"data": place, "classes": CLASSES}, **common)
        for name, place in {"day": data, **others}.items()
    }
    manifest, store = SimpleNamespace(defaults={"classes": list(CLASSES)}), SimpleNamespace(trained_on=lambda _: None)
    return [SimpleNamespace(task="segmentation", domains=domains, new_classes={}, manifest=manifest, store=store)]


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("/sets/dusk", {"dusk": "/sets/dusk"}),
        ("/sets/year=2024", {"year=2024": "/sets/year=2024"}),
        ("dusk=s3://bucket/frames", {"dusk": "s3://bucket/frames"}),
        ("s3://bucket/a.zip?sig=secret", {"a.zip?***": "s3://bucket/a.zip?sig=secret"}),
    ],
)
def test_names(argument, expected):
    assert datasets.named([argument]) == expected


def test_an_option_is_not_taken_for_data():
    with pytest.raises(ConfigError, match=r"write --set ignore=\[255\]"):
        datasets.named(["ignore=[255]"])


@pytest.mark.parametrize("options", [{}, {"keep": ["road", "sky"]}])
def test_training_frames_are_never_scored(data, options):
    splits = datasets.choose_test_sets(learned_from(data), {}, options).splits
    assert [example.image[-8:] for example in splits["day"].examples] == ["0017.png", "0018.png", "0019.png"]


def test_data_that_is_gone_or_needs_a_password_is_left_out(data):
    chosen = datasets.choose_test_sets(learned_from(data, fog=f"{data}/gone", rain="nowhere://***@host/rain"), {}, {})
    assert (list(chosen.splits), chosen.missing) == (["day"], ["fog", "rain"])


@pytest.mark.parametrize("names", [(), ("day", "other")])
def test_a_dataset_is_listed_and_checked_once(data, names):
    model = learned_from(data, twin=data)
    with (
        mock.patch.object(files, "_walk", wraps=files._walk) as walk,
        mock.patch.object(datasets, "checked", wraps=checked) as check,
    ):
        splits = datasets.choose_test_sets(model, dict.fromkeys(names, data), {}).splits
    assert (len(splits), walk.call_count, check.call_count) == (2, 1, 1)


def test_a_released_version_is_not_scored_on_data_that_has_grown(data):
    model = learned_from(data)
    write_scenes(Path(data), "day", train=26, val=0, size=(64, 48))
    with pytest.raises(DataError, match="did not record which frames it trained on"):
        datasets.choose_test_sets(model, {}, {})
