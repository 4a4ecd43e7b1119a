"""Clusters that begin as a head without CPUs, one under each of Ray's two autoscalers."""

import json
from pathlib import Path

import pytest
import torch
import yaml

import cl_ray
from cl_ray.data.scenes import CLASSES
from tests.cluster.autoscaler import HEAD_ID, autoscaling

ROOT = Path(__file__).parents[2]
TINY = {"classes": list(CLASSES), "expert": {"arch": "fpn", "encoder": "tu-test_resnet", "pretrained": False}}


def test_two_domains_train_with_ddp_on_workers_that_are_started_for_them(scenes, tmp_path):
    domains = {"day": {"data": str(scenes / "day")}, "ночь": {"data": str(scenes / "night")}}
    config = {**TINY, "store": "store", "train": {"steps": 2, "batch_size": 4, "image_size": 64}, "domains": domains}
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    # A node has one CPU, so two workers need two nodes.
    with autoscaling(2, {"CPU": 1}, most=2) as cluster:
        command = ["train", tmp_path / "config.yaml", "resources.workers=2", "--address", cluster.address]
        progress = cluster.run("cl_ray", *command)[1]
    assert "Waiting for the autoscaler to start a node for 2 workers with 1 CPU and 0 GPUs each" in progress
    learned = {row["name"]: row["jobs"] for row in cl_ray.describe(tmp_path / "store")["domains"]}
    assert list(learned) == list(domains)
    assert all(job["node"] != HEAD_ID and job["device"] == "cpu" for jobs in learned.values() for job in jobs.values())
    assert [jobs["expert"]["workers"] for jobs in learned.values()] == [2, 2]


@pytest.fixture(scope="module")
def gpu_cluster():
    with autoscaling(1, {"CPU": 2, "GPU": 2}, most=2) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def outcomes(gpu_cluster, scenes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu-jobs")
    gpu_cluster.run("tests.cluster.gpu_jobs", gpu_cluster.address, folder, scenes / "day", cwd=ROOT)
    return json.loads((folder / "outcomes.json").read_text())


def test_jobs_ask_for_gpus_that_have_not_started_and_spread_one_to_each(outcomes):
    assert [outcomes[name]["gpus"] for name in "abcd"] == [1] * 4
    assert len({tuple(outcomes[name]["place"]) for name in "abcd"}) == 4


def test_a_job_that_runs_out_of_memory_gets_a_whole_gpu_and_then_names_the_setting(outcomes):
    assert outcomes["large"]["gpus"] == 1
    assert "ran out of GPU memory. Lower train.batch_size" in outcomes["huge"]


def test_so_do_a_sweeps_trials_and_a_predictions_workers(outcomes):
    assert [(trial["status"], trial["score"]) for trial in outcomes["trials"]] == [("completed", 1)] * 2
    assert outcomes["frames"] == 3


@pytest.mark.skipif(torch.cuda.is_available(), reason="these GPUs would be real")
def test_a_gpu_that_cannot_be_used_fails_a_job_and_doctor(gpu_cluster, outcomes):
    errors = gpu_cluster.run("cl_ray", "doctor", "--address", gpu_cluster.address, code=1)[1]
    for message in (outcomes["unusable"], errors):
        assert "it reserved a GPU that torch" in message and "set resources.gpus=0" in message


def test_the_wait_for_a_node_that_never_comes_has_an_end(gpu_cluster, tmp_path):
    script = "from cl_ray.config import Resources; from cl_ray.distributed import nodes, runtime\n"
    script += f"with runtime.connect({gpu_cluster.address!r}): nodes.provide(Resources(gpus=8, wait_seconds=1), 1)"
    (tmp_path / "ask.py").write_text(script)
    errors = gpu_cluster.run("ask", cwd=tmp_path, code=1)[1]
    assert "no room for 1 CPU and 8 GPUs for 1 s" in errors and "resources.wait_seconds" in errors
