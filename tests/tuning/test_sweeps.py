"""Real sweeps on Ray Tune, a few steps each."""

import json
import os
import subprocess
import sys
import time

import psutil
import pyarrow.parquet as pq
import pytest
import yaml
from PIL import Image

import cl_ray
from cl_ray.config import load_config
from cl_ray.data.scenes import CLASSES
from tests.stores import learn_here


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_killed_sweep_resumes_and_its_best_config_trains(tmp_path, box_scenes, yolo_checkpoint, monkeypatch):
    space = {"specialist.bridge.alpha": {"low": 0, "high": 1}, "specialist.depth": ["head", 22]}
    config = {
        "store": "store",
        "expert": {"weights": os.path.relpath(yolo_checkpoint, tmp_path)},
        "train": {"steps": 12, "batch_size": 2, "image_size": 64},
        "new_classes": {"shuttle": {"data": os.path.relpath(box_scenes / "shuttle", tmp_path)}},
        "resources": {"checkpoint_seconds": 0, "cpus": 1},
        "tune": {"trials": 3, "parallel": 1, "space": space},
    }
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    command, out = [sys.executable, "-m", "cl_ray", "tune", "config.yaml", "--out", "out", "--json"], tmp_path / "out"

    def recorded():
        return [trial for record in out.glob(".sweeps/*/trials.json") for trial in json.loads(record.read_text())]

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL) as first:
        while not (len(recorded()) >= 2 and recorded()[1]["scores"]):
            assert first.poll() is None
            time.sleep(0.02)
        for process in (driver := psutil.Process(first.pid), *driver.children(recursive=True)):
            process.kill()
    before = recorded()
    assert [trial["status"] for trial in before] == ["completed", "running"]

    second = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert {line.partition(":")[0] for line in second.stderr.splitlines()} == {"trial 2", "trial 3"}
    assert recorded()[0] == before[0] and recorded()[1]["point"] == before[1]["point"]
    result, rows = json.loads(second.stdout), pq.read_table(out / "trials.parquet").to_pylist()
    assert [row["trial"] for row in rows] == [1, 2, 3] and not any(row["error"] for row in rows)
    assert result["best"]["score"] == max(row["score"] for row in rows if row["status"] == "completed")
    assert Image.open(out / "trials.png").width > 600
    assert not (tmp_path / "store").exists()

    monkeypatch.chdir(out)
    assert cl_ray.tune(tmp_path / "config.yaml", out=out, address="never contacted://") == result
    best = load_config("best.yaml").new_class("shuttle").specialist
    assert (best.bridge.alpha, best.depth) == tuple(result["best"][key] for key in space)
    assert learn_here("best.yaml")["shuttle"].status == "published"
    assert "shuttle" in cl_ray.load(tmp_path / "store").new_classes


def test_asha_stops_a_poor_domain_trial_and_a_failed_one_spares_the_rest(tmp_path, store, scenes):
    config = {
        "store": store,
        "classes": CLASSES,
        "train": {"steps": 8, "batch_size": 2, "lr": 1e-6, "optimizer": "sgd", "warmup": 0},
        "domains": {"day": {"data": scenes / "day", "init": "night"}},
        "tune": {"parallel": 1, "space": {"train.lr": [1e-6, 50, 1e30]}},
    }
    before = contents(store)
    result = cl_ray.tune(config, out=tmp_path / "out", progress=False)
    trials = {trial["train.lr"]: trial for trial in result["trials"]}
    assert [trials[lr]["status"] for lr in (1e-6, 50, 1e30)] == ["completed", "stopped", "failed"]
    assert trials[50]["scores"][-1] is None and "Lower train.lr" in trials[1e30]["error"]
    assert result["best"] == trials[1e-6] and result["best"]["score"] == pytest.approx(trials[1e-6]["scores"][-1])
    assert contents(store) == before
