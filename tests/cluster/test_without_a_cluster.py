import json

import pytest
from typer.testing import CliRunner

from cl_ray.cli import app
from cl_ray.config import load_config
from cl_ray.core.errors import ClRayError
from cl_ray.distributed.jobs import Jobs
from cl_ray.distributed.nodes import live_capacity
from cl_ray.distributed.runtime import connect, environment, job_environment
from cl_ray.distributed.submission import CONFIG, REQUEST, Request
from tests.cluster.nodes import free_port


def test_a_config_travels_with_its_paths_resolved(tmp_path, monkeypatch):
    for name in ("project/data", "upload"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "project/roads.yaml").write_text("store: runs/a\ndomains: {jour: {data: data}, été: {data: gone}}")
    monkeypatch.chdir(tmp_path)
    given = {"config": "project/roads.yaml", "overrides": ["train.lr=1e-5"], "out": "sweeps/first"}
    Request.pack(["tune", "project/roads.yaml"], given, tmp_path / "upload")
    assert load_config(f"upload/{CONFIG}") == load_config("project/roads.yaml", ["train.lr=1e-5"])
    request = json.loads((tmp_path / "upload" / REQUEST).read_text())
    assert request["written"] == f"{tmp_path}/sweeps/first"
    assert request["present"] == [f"{tmp_path}/project/data", str(tmp_path)]


def test_only_portable_settings_go_to_workers(monkeypatch):
    names = {"AWS_SESSION_TOKEN", "AWS_PROFILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN", "DATABASE_PASSWORD"}
    for name in names:
        monkeypatch.setenv(name, "value")
    assert job_environment()["env_vars"].keys() & names == {"AWS_SESSION_TOKEN"}


@pytest.mark.parametrize(
    ("command", "message"),
    [(["serve", "store"], "serve cannot be submitted"), (["train", "a.yaml"], "No Ray dashboard")],
)
def test_a_submission_that_cannot_start(command, message, monkeypatch):
    monkeypatch.setenv("RAY_AUTH_TOKEN", "token")
    result = CliRunner().invoke(app, ["submit", "--address", f"127.0.0.1:{free_port()}", "--", *command])
    assert isinstance(result.exception, ClRayError)
    assert message in str(result.exception)


def test_another_clusters_token_does_not_stop_an_embedded_ray():
    with environment({"RAY_AUTH_TOKEN": "another cluster's"}), pytest.raises(ClRayError, match="No Ray dashboard"):
        Jobs(f"127.0.0.1:{free_port()}")
    with connect("local", num_cpus=1):
        assert live_capacity().nodes[0].cpus == 1


def test_an_address_that_nothing_answers():
    with pytest.raises(ClRayError, match="No Ray cluster answers"), connect(f"127.0.0.1:{free_port()}"):
        pass
