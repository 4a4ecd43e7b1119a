"""The rollout's steps, with stand-ins for Serve's applications."""

import shutil
from pathlib import Path
from unittest import mock

import pytest

import cl_ray
from cl_ray.config.serve import ServeSettings
from cl_ray.distributed.runtime import EMBEDDED, environment
from cl_ray.serving.server import SERVE_ENVIRONMENT
from cl_ray.store import Store


@pytest.fixture
def rollout(monkeypatch):
    with environment(EMBEDDED | SERVE_ENVIRONMENT):  # Ray reads these once, as it loads.
        from cl_ray.serving import rollout
    for name in ("ray", "serve", "internal_kv", "apps"):
        monkeypatch.setattr(rollout, name, mock.MagicMock())
    rollout.internal_kv._internal_kv_get.return_value = None
    rollout.apps.launch.side_effect = lambda store, recipe, *_: recipe.domain
    rollout.serve.get_app_handle().classes.remote().result.return_value = ("road",)
    return rollout


@pytest.fixture
def small(tmp_path):
    return shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/store", tmp_path / "store")


def all_running(service):
    return dict.fromkeys(service.starting, mock.Mock(status="RUNNING"))


def test_a_past_revision_stays_put(rollout, small):
    revision = Store(small).manifest().revision
    pinned = rollout.Rollout(f"{small}@{revision}", ServeSettings())
    status = all_running(pinned.step({}))
    cl_ray.remove(small, "night")
    service = pinned.step(status)
    assert (service.store, service.revision, service.starting) == (str(small), revision, [])
    assert "night" in service.releases


def test_a_step_that_fails_halfway_starts_no_expert_twice(rollout, small):
    following = rollout.Rollout(str(small), ServeSettings())
    status = all_running(following.step({}))
    answer = rollout.serve.get_app_handle().classes.remote().result
    answer.side_effect = [("road",), TimeoutError]
    with pytest.raises(TimeoutError):
        following.step(status)
    answer.side_effect = None
    assert following.step(status).releases.keys() == status.keys()
    assert rollout.apps.launch.call_count == len(status)
