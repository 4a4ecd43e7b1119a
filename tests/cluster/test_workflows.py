"""The scripts' own logic, with their jobs run in this process. test_cluster.py submits one for real."""

import runpy
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest
import yaml

import cl_ray
from cl_ray.data.scenes import CLASSES
from cl_ray.engine.jobs import InProcess

QUICK = ["train.steps=2", "train.batch_size=2", "train.image_size=64"]


@pytest.fixture
def workflow(monkeypatch):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(Path(__file__).parents[2] / "workflows" / name))

    monkeypatch.setattr("cl_ray.distributed.learning.RayRunner", lambda *_: nullcontext(InProcess()))
    return run


def test_train_domains(workflow, scenes, tmp_path, capsys):
    config = {"store": "store", "classes": list(CLASSES), "domains": {"day": {"data": str(scenes / "day")}}}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    workflow("train_domains.py", tmp_path / "config.yaml", *QUICK)
    assert capsys.readouterr().out == "day: published (new)\nRouting accuracy: 100.0\n"


def test_add_class_promotes_only_a_good_enough_class(workflow, box_scenes, yolo_checkpoint, tmp_path):
    settings = [*QUICK, f"expert.weights={yolo_checkpoint}", "specialist.depth=head"]
    arguments = ["add_class.py", tmp_path / "store", "shuttle", box_scenes / "shuttle", *settings]
    with pytest.raises(SystemExit, match="not promoted"):
        workflow(*arguments, "--map50", 99)
    assert not cl_ray.load(tmp_path / "store").new_classes
    workflow(*arguments, "--map50", 0)
    assert list(cl_ray.load(tmp_path / "store").new_classes) == ["shuttle"]
