"""Who gets what, without Ray."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cl_ray.config import Resources
from cl_ray.core.errors import ConfigError, OutOfGpuMemory
from cl_ray.distributed.capacity import Capacity, Node, Share
from cl_ray.distributed.queueing import JobQueue
from cl_ray.engine.jobs import Job

HEAD, GPU_NODE = Node(0, 0), Node(8, 1)


def job(name, heavy=True, steps=1):
    return Job(name, name, SimpleNamespace(heavy=heavy, steps=steps))


def domains(count):
    return [each for n in range(count) for each in (job(f"router {n}", heavy=False), job(f"expert {n}"))]


def granted(queue):
    return {job.name: share for job, share, _ in queue.grant()}


@pytest.mark.parametrize(
    ("nodes", "asked", "share", "room"),
    [
        ([Node(1, 0)] * 3, {}, Share(1, 1, 0), 3),
        ([Node(1, 0)] * 3, {"workers": 2}, Share(2, 1, 0), 1),
        ([HEAD, GPU_NODE], {}, Share(1, 2, 0.25), 4),
        ([HEAD, *[GPU_NODE] * 2], {}, Share(1, 4, 0.5), 4),
        ([HEAD, *[GPU_NODE] * 3], {}, Share(1, 8, 1), 3),
        ([HEAD, *[GPU_NODE] * 4], {}, Share(1, 8, 1), 4),
        ([Node(32, 4)], {}, Share(1, 8, 1), 4),
        ([HEAD, *[GPU_NODE] * 4], {"workers": 2}, Share(2, 8, 1), 2),
    ],
)
def test_four_domains_share_a_cluster(nodes, asked, share, room):
    capacity = Capacity(nodes)
    assert capacity.share(Resources(**asked), 4) == share
    assert capacity.room(share) == room


@pytest.mark.parametrize(
    ("nodes", "asked", "share"),
    [
        ([HEAD], {}, Share(1, 1, 0)),
        ([Node(4, 0)], {"gpus": 1}, Share(1, 1, 1)),
        ([Node(4, 0), GPU_NODE], {}, Share(1, 8, 1)),
        ([HEAD, Node(32, 4)], {}, Share(1, 8, 1)),
        ([HEAD, Node(8, 0)], {"workers": 2}, Share(2, 8, 0)),
    ],
)
def test_under_an_autoscaler_a_job_asks_for_a_node_or_a_gpu_of_its_own(nodes, asked, share):
    capacity = Capacity(nodes, autoscales=True)
    capacity.require(Resources(**asked))
    assert capacity.share(Resources(**asked), 4) == share


@pytest.mark.parametrize(("nodes", "asked"), [([HEAD], {}), ([Node(4, 0)], {"gpus": 1}), ([GPU_NODE], {"workers": 2})])
def test_a_fixed_cluster_refuses_the_impossible(nodes, asked):
    with pytest.raises(ConfigError, match="can never fit"):
        Capacity(nodes).require(Resources(**asked))


def test_experts_get_whole_gpus_and_light_jobs_what_they_leave():
    queue = JobQueue(jobs := domains(4), Resources(), Capacity([Node(32, 4)]))
    assert granted(queue) == {f"expert {n}": Share(1, 8, 1) for n in range(4)}
    queue.end(jobs[1], {})
    assert granted(queue) == {f"router {n}": Share(1, 0, 0.25) for n in range(4)}


def test_heavy_work_without_steps_has_a_share_but_one_worker():
    queue = JobQueue([job("features", steps=0), job("expert")], Resources(workers=2), Capacity([Node(32, 4)]))
    assert {name: share.workers for name, share in granted(queue).items()} == {"features": 1, "expert": 2}


def test_jobs_go_on_asking_for_gpus_while_the_autoscaler_replaces_their_nodes():
    queue = JobQueue(domains(2)[1::2], Resources(), Capacity([Node(4, 0), GPU_NODE], autoscales=True))
    queue.see(Capacity([Node(4, 0)], autoscales=True))
    assert [(share, has_node) for _, share, has_node in queue.grant()] == [(Share(1, 8, 1), n == 0) for n in range(2)]


def test_a_job_that_outgrows_its_share_is_next_in_line_for_a_whole_gpu_and_then_fails():
    queue = JobQueue(jobs := [job(str(n)) for n in range(5)], Resources(), Capacity([GPU_NODE]))
    assert list(granted(queue).values()) == [Share(1, 2, 0.25)] * 4
    assert not queue.end(jobs[0], OutOfGpuMemory())
    for other in jobs[1:4]:
        assert granted(queue) == {}
        queue.end(other, {})
    assert granted(queue) == {"0": Share(1, 8, 1)}
    assert queue.end(jobs[0], OutOfGpuMemory())


@given(st.integers(1, 8), st.integers(1, 12), st.randoms())
def test_no_gpu_is_promised_twice_or_left_idle_and_every_job_ends(gpus, count, random):
    queue, held = JobQueue(domains(count), Resources(), Capacity([HEAD, *[GPU_NODE] * gpus])), {}
    while not queue.is_done:
        held |= {job.key: (job, share) for job, share, _ in queue.grant()}
        experts = sum(share.gpus for job, share in held.values() if job.work.heavy)
        assert experts <= gpus
        assert queue.outcomes or experts == min(gpus, count)
        queue.end(held.pop(random.choice(list(held)))[0], {})
    assert len(queue.outcomes) == 2 * count
