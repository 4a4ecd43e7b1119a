import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from cl_ray.tasks.footage.choosing import RIVALS, shortlists
from cl_ray.tasks.footage.grouping import NO_GROUP, KnownDomains, find_groups
from cl_ray.tasks.footage.sorting import EvenSample
from cl_ray.tasks.reports.times import clock

WIDTH, SPREAD = 32, 0.1
ORIGIN = KnownDomains(np.zeros((1, WIDTH)), SPREAD**2 * np.eye(WIDTH))


def conditions(random, sizes):
    clouds = [random.normal(random.normal(0, 0.5, WIDTH), SPREAD, (size, WIDTH)) for size in sizes]
    return np.concatenate(clouds), np.repeat(np.arange(len(sizes)), sizes)


def grouped(features, unknown=None):
    unknown = np.ones(len(features), bool) if unknown is None else unknown
    return find_groups(features, unknown, np.ones(len(features)), ORIGIN).assign(features, unknown)


@given(st.lists(st.integers(5, 200), min_size=1, max_size=8, unique=True), st.integers(0, 99))
def test_any_number_of_conditions_is_found_largest_first(sizes, seed):
    random = np.random.default_rng(seed)
    features, truth = conditions(random, sorted(sizes, reverse=True))
    order = random.permutation(len(truth))
    assert grouped(features[order]).tolist() == truth[order].tolist()


def test_the_oddest_frames_of_a_known_domain_are_no_condition():
    features = np.random.default_rng(0).normal(0, SPREAD, (4000, WIDTH))
    distances = np.linalg.norm(features, axis=1)
    assert set(grouped(features, distances > np.quantile(distances, 0.97))) == {NO_GROUP}


def test_odd_frames_are_strays():
    features, truth = conditions(np.random.default_rng(0), [50, 1, 2, 1])
    assert grouped(features).tolist() == np.where(truth, NO_GROUP, 0).tolist()


def test_frames_that_the_router_took_for_known_join_their_condition():
    random = np.random.default_rng(0)
    features = np.concatenate([conditions(random, [50])[0], random.normal(0, SPREAD, (50, WIDTH))])
    assert grouped(features, np.arange(100) < 40).tolist() == [0] * 50 + [NO_GROUP] * 50


def test_a_slow_change_from_one_extreme_to_another_is_split():
    random = np.random.default_rng(0)
    labels = grouped(np.linspace(0.5, 1.7, 600)[:, None] + random.normal(0, 0.03, (600, WIDTH)))
    assert labels[10] != labels[-10] and 2 <= len(set(labels) - {NO_GROUP}) <= 4


def test_a_frozen_camera_is_one_condition():
    assert set(grouped(np.ones((40, WIDTH)))) == {0}


def test_each_kind_of_scene_is_shortlisted_however_rare():
    features, truth = conditions(np.random.default_rng(0), [90, 7, 3])
    lists = shortlists(features, 3, "segmentation")
    assert sorted(truth[rows].tolist() for rows in lists) == [[0] * RIVALS, [1] * RIVALS, [2] * 3]
    assert shortlists(features[[0, 0, 1, 1]], 3, "segmentation") == [[0], [2]]
    assert shortlists(features, 2, "detection") == [[25], [75]]


@given(st.integers(0, 3000), st.integers(2, 50))
def test_an_even_sample_is_bounded_and_spans_everything(count, most):
    sample = EvenSample(most)
    for number in range(count):
        sample.add(number)
    assert sample.items == list(range(0, count, sample.step))
    assert min(count, most // 2) <= len(sample.items) <= most


def test_clock():
    assert [clock(seconds) for seconds in (0, 7.54, 59.97, 3727.5)] == ["0:00.0", "0:07.5", "1:00.0", "1:02:07.5"]


def test_holding_each_frame_for_a_while_changes_nothing():
    random = np.random.default_rng(0)
    features = np.concatenate([conditions(random, [60, 40])[0], conditions(random, [1, 1])[0]])
    held = features.repeat(10, axis=0) + random.normal(0, 0.01, (1020, WIDTH))
    assert grouped(held).tolist() == grouped(features).repeat(10).tolist()
