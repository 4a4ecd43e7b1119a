from dataclasses import replace

import numpy as np
import pytest

from cl_ray.data.examples import Example
from cl_ray.metrics.detection import interval
from cl_ray.models.yolo.specialists.crop_classifier import ORDINARY, OTHER, Crops, _ridge, fit_classifier, suspicion
from cl_ray.models.yolo.specialists.negatives import set_apart

AXES = np.eye(48)
VEHICLE = AXES[0]
LOOKS = {"ambulance": VEHICLE + AXES[1] + AXES[2], "van": VEHICLE + AXES[1] + AXES[3], "car": VEHICLE + AXES[4]}


def crops(kind, count, label, seed=0, frames=0):
    embeddings = LOOKS[kind] + np.random.default_rng([seed, count]).normal(0, 0.08, (count, len(AXES)))
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    return Crops(embeddings.astype(np.float16), np.full(count, label), np.arange(count) % 20, frames)


def fires_on(classifier, kind):
    check = classifier.as_check(0.5, power=0)
    return np.mean([check.rescore(0.9, embedding) >= 0.5 for embedding in crops(kind, 100, "", seed=99).embeddings])


@pytest.mark.parametrize("seed", range(5))
def test_hard_negatives_teach_what_easy_ones_cannot(seed):
    easy = Crops.join([crops("ambulance", 5, "ambulance", seed), crops("car", 300, ORDINARY, seed, frames=100)])
    hard = Crops.join([easy, crops("van", 6, ORDINARY, seed)])
    before, after = (fit_classifier(each, "ambulance", 0.01) for each in (easy, hard))
    assert fires_on(before, "van") > 0.3 and fires_on(after, "van") == 0
    assert fires_on(after, "ambulance") > 0.95 and fires_on(after, "car") == 0


@pytest.mark.parametrize("seed", range(5))
def test_objects_of_the_class_among_the_negatives_stand_out_from_the_hard_ones(seed):
    parts = [("ambulance", 10, "ambulance"), ("car", 300, ORDINARY), ("van", 6, ORDINARY), ("ambulance", 4, ORDINARY)]
    scores = suspicion(Crops.join(crops(*part, seed) for part in parts), "ambulance")
    assert scores[-4:].min() > 0 > scores[10:-4].max()


def test_without_ordinary_frames_the_check_is_cautious():
    classifier = fit_classifier(crops("ambulance", 5, "ambulance"), "ambulance", 0.1)
    assert classifier.is_cautious and fires_on(classifier, "ambulance") > 0.9 and fires_on(classifier, "van") < 0.1


def test_the_line_rises_where_ordinary_objects_cannot_be_told_from_the_class():
    alike = Crops.join([crops("van", 20, "taxi"), crops("van", 100, ORDINARY, frames=100)])
    apart = Crops.join([crops("van", 20, "taxi"), crops("car", 100, ORDINARY, frames=100)])
    assert fit_classifier(alike, "taxi", 0.1).line > 0.8 > fit_classifier(apart, "taxi", 0.1).line


def test_scores_are_those_of_a_fit_without_the_group():
    rng = np.random.default_rng(0)
    features, is_class = rng.normal(size=(40, 6)).astype(np.float32), np.arange(40) < 10
    features[is_class] += 1
    importance, groups = rng.uniform(1, 3, 40), np.arange(40) % 8
    expected = np.zeros(40)
    for group in range(8):
        x, y, w = (each[groups != group] for each in (features, is_class, importance))
        expected[groups == group] = features[groups == group] @ np.linalg.solve(x.T * w @ x + np.eye(6), x.T * w @ y)
    scores = _ridge(features, is_class, importance, groups)[1]
    np.testing.assert_allclose(scores, expected / np.median(expected[is_class]), atol=1e-4)


def test_crops_survive_storage_and_a_repeat_keeps_its_later_label():
    first = crops("van", 3, "救急車", frames=7)
    joined = Crops.from_arrays(Crops.join([first, replace(first, labels=np.full(3, OTHER))]).to_arrays())
    assert (joined.labels.tolist(), joined.ordinary_frames) == (["救急車"] * 3 + [OTHER] * 3, 14)
    assert joined.distinct().labels.tolist() == [OTHER] * 3


def test_a_fifth_of_the_negatives_is_set_apart_in_blocks():
    learned, counted = set_apart([Example(str(number)) for number in range(100)])
    assert len(learned) == 80
    assert [int(frame.image) for frame in counted] == [first + n for first in (10, 35, 60, 85) for n in range(5)]


@pytest.mark.parametrize(
    ("count", "total", "bounds"), [(2, 2, (34.2, 100)), (0, 20, (0, 16.1)), (81, 263, (25.5, 36.6))]
)
def test_wilson_intervals(count, total, bounds):
    assert interval(count, total) == pytest.approx(bounds, abs=0.05)


def test_ordinary_objects_that_are_as_near_the_mean_as_the_class_are_not_suspected():
    """As when all are small and blurred, and differ in one detail."""
    ordinary = crops("van", 300, ORDINARY, frames=100)
    own = crops("van", 20, "taxi")
    own = replace(own, embeddings=(0.93 * own.embeddings + 0.3 * AXES[9]).astype(np.float16))
    assert (suspicion(Crops.join([own, ordinary]), "taxi")[20:] < 0).all()


def test_ordinary_frames_count_once_and_can_be_kept_out():
    cars, vans = crops("car", 50, ORDINARY, frames=25), crops("van", 6, ORDINARY)
    assert Crops.join([cars, cars]).distinct().ordinary_frames == 25
    assert np.array_equal(Crops.join([cars, vans]).without(cars).embeddings, vans.embeddings)
