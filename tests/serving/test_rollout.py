"""The rollout's steps, with stand-ins for Serve's applications."""

import shutil
from concurrent.futures import Future
from types import SimpleNamespace
from unittest import mock

import pytest

import cl_ray
from cl_ray.config.serve import ServeSettings
from cl_ray.distributed.runtime import EMBEDDED, environment
from cl_ray.serving.messages import TrialResult
from cl_ray.serving.server import SERVE_ENVIRONMENT
from cl_ray.store import Store
from tests.serving.helpers import republish


@pytest.fixture
def cluster(monkeypatch):
    """Applications run as soon as they are launched, and a trial fails only for the domains in `broken`."""
    with environment(EMBEDDED | SERVE_ENVIRONMENT):  # Ray reads these once, as it loads.
        from cl_ray.serving import apps, releases, rollout
    status, broken, notes = {}, set(), {}

    def launch(store, group, *_):
        status[name := f"{group.domain} {len(status)}"] = SimpleNamespace(status="RUNNING", deployments={})
        return name

    def try_out(app, recipes, seconds):
        trial = Future()
        trial.set_result({r: TrialResult(("road",), "broken" if r.domain in broken else None) for r in recipes})
        return trial

    def settle(following):
        return [following.step(dict(status)) for _ in range(3)][-1]

    monkeypatch.setattr(rollout, "ray", mock.MagicMock(cluster_resources=dict))
    kv = mock.Mock(_internal_kv_get=notes.get, _internal_kv_put=mock.Mock(side_effect=notes.__setitem__))
    monkeypatch.setattr(releases, "internal_kv", kv)
    for name, value in {"prefix": str, "launch": launch, "try_out": try_out}.items():
        monkeypatch.setattr(apps, name, value)
    return SimpleNamespace(
        follow=lambda location, **settings: rollout.Rollout(str(location), ServeSettings(**settings)),
        settle=settle,
        status=status,
        broken=broken,
        put=kv._internal_kv_put,
    )


def test_a_past_revision_stays_put(cluster, store):
    revision = Store(store).manifest().revision
    pinned = cluster.follow(f"{store}@{revision}")
    cl_ray.remove(store, "night")
    service = cluster.settle(pinned)
    assert (service.store, service.revision, service.starting) == (str(store), revision, [])
    assert "night" in service.releases


def test_a_step_that_fails_halfway_and_a_new_reconciler_start_no_expert_twice(cluster, store):
    following = cluster.follow(store)
    cluster.put.side_effect, working = TimeoutError, cluster.put.side_effect
    with pytest.raises(TimeoutError):
        cluster.settle(following)
    cluster.put.side_effect = working
    releases = cluster.settle(following).releases
    assert cluster.settle(cluster.follow(store)).releases == releases
    assert {release.app for release in releases.values()} == cluster.status.keys()


def test_the_experts_go_on_while_the_store_is_away(cluster, store):
    following = cluster.follow(store)
    before = cluster.settle(following)
    store.rename(store.with_name("away"))
    during = cluster.settle(following)
    assert (during.releases, "is not a store" in during.store_problem) == (before.releases, True)


def test_domains_move_to_shared_replicas_which_then_take_every_change(cluster, detection_store, tmp_path):
    store = shutil.copytree(detection_store, tmp_path / "store")
    cl_ray.remove(store, "night")
    following = cluster.follow(store, share_from=2)
    own = cluster.settle(following).releases["day"]

    cl_ray.rollback(store, "night")
    assert following.step(dict(cluster.status)).releases == {"day": own}
    shared = cluster.settle(following).releases
    assert {shared["day"].app, shared["night"].app} == following.needed() == cluster.status.keys() - {own.app}

    cluster.broken.add("night")
    new_day, _ = republish(store, "day"), republish(store, "night")
    service = cluster.settle(following)
    assert (service.releases["day"].version, service.releases["night"]) == (new_day, shared["night"])
    assert (service.problems, service.starting, len(cluster.status)) == ({"night": "broken"}, [], 2)


def test_a_new_version_does_not_wait_for_replicas_that_cannot_load_the_old_one(cluster, detection_store, tmp_path):
    store = shutil.copytree(detection_store, tmp_path / "store")
    following = cluster.follow(store)
    before = cluster.settle(following).releases
    cluster.status[before["night"].app].status = "UNHEALTHY"
    new = {name: republish(store, name) for name in before}
    after = cluster.settle(following).releases
    assert {name: release.version for name, release in after.items()} == new
    assert after["day"].app == before["day"].app and after["night"].app != before["night"].app
