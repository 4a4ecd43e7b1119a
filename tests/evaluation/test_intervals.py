from types import SimpleNamespace

import numpy as np
import pytest

from cl_ray.metrics.intervals import Jackknife, intervals_of_change, verdict

PIXELS = 1000


class Frames(SimpleNamespace):
    def __len__(self):
        return self.count


def scored(hits):
    """Frames that are all road, of which these shares were found."""
    jackknife = Jackknife(Frames(count=len(hits), classes=("road",), has_masks=True))
    for share in hits:
        found = (np.arange(PIXELS) >= round(share * PIXELS)).astype(np.uint8)
        jackknife.add(np.zeros(PIXELS, np.uint8), found, ("road", "other"))
    return jackknife


def interval(before, after):
    return intervals_of_change({"road": 100 * (np.mean(after) - np.mean(before))}, scored(before), scored(after))[0]


def test_chance_is_rarely_called_a_change_though_neighbours_are_alike():
    random, verdicts = np.random.default_rng(0), []
    for _ in range(200):
        drift = np.convolve(random.normal(0, 0.1, 64), np.ones(5) / 5, "valid")
        verdicts.append(verdict(interval(np.full(60, 0.5), 0.5 + drift)))
    assert 0.88 < verdicts.count("no clear change") / 200 < 0.99


def test_repeating_frames_adds_no_evidence():
    before, after = np.full(6, 0.5), np.array([0.4, 0.5, 0.7, 0.6, 0.55, 0.45])
    assert interval(before.repeat(10), after.repeat(10)) == pytest.approx(interval(before, after))


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ([0.6, 0.62] * 3, "better"),
        ([0.4, 0.42] * 3, "worse"),
        ([0.5] * 6, "the same"),
        ([0.9] * 3, "too few frames to tell"),
    ],
)
def test_verdicts(after, expected):
    assert verdict(interval([0.5] * len(after), after)) == expected
