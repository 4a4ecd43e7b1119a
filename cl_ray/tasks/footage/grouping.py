"""Sorting unknown frames into conditions, with no count given. Arrays in, labels out.

Features are the statistics router's: logarithms of light, contrast and texture, from one fixed network. A gap between
two sets of frames therefore means the same in every store.
"""

import functools
import itertools
from typing import NamedTuple

import cv2
import numpy as np

NO_GROUP = -1
FEWEST_FRAMES = 5
MOST_CLUSTERS = 24
SMALLEST_GAP = 0.22
"""The root mean square difference of two means. The streets of one drive differ by up to 0.2."""
DISTINCT = 1.25
"""The gap times its clarity. A clean break makes two conditions of a small gap; a slow change takes one of 0.36."""
STRAY = 2.5
"""A frame this many times farther from a group's mean than the typical member is none of the group."""
SAME_VIEW = 0.04
"""Frames this near are one piece of evidence, as when a car waits at a light."""
SLOW_CHANGE = 3.5
"""The clarity of a cut through the middle of an even change. It is assumed where there are too few frames to tell."""
LARGE_SHARE = 0.1
MOSTLY_UNKNOWN = 0.6
SHRINKAGE = 0.3
FOLDS = 3


class KnownDomains(NamedTuple):
    means: np.ndarray
    """(domains, features)"""
    covariance: np.ndarray


class Groups:
    """Assigns frames as the router would if it had learned the `clusters` beside the `known` domains."""

    def __init__(self, clusters: list[np.ndarray], known: KnownDomains | None) -> None:
        self.clusters, self.known = clusters, known
        if not clusters:
            return
        self._means = np.stack([each.mean(0) for each in clusters])
        typical = np.array([np.median(_rms(each - each.mean(0))) for each in clusters])
        self._radii = np.maximum(STRAY * typical, SMALLEST_GAP)
        covariance = _covariance(clusters)
        if known:
            covariance = np.average([covariance, known.covariance], 0, [len(clusters), len(known.means)])
        self._whitening = _whitening(covariance)

    def __len__(self) -> int:
        return len(self.clusters)

    def assign(self, features: np.ndarray, unknown: np.ndarray) -> np.ndarray:
        """Each frame's group, or NO_GROUP. One that the router took for known joins a group only if that is nearer."""
        if not self.clusters:
            return np.full(len(features), NO_GROUP)
        to_groups = self._distances(features, self._means)
        nearest = to_groups.argmin(1)
        if self.known:
            unknown = unknown | (to_groups.min(1) < self._distances(features, self.known.means).min(1))
        is_stray = _rms(features - self._means[nearest]) > self._radii[nearest]
        return np.where(unknown & ~is_stray, nearest, NO_GROUP)

    def _distances(self, features: np.ndarray, means: np.ndarray) -> np.ndarray:
        whitened = features @ self._whitening
        return np.stack([np.linalg.norm(whitened - centre, axis=1) for centre in means @ self._whitening], axis=1)


def find_groups(features: np.ndarray, unknown: np.ndarray, weights: np.ndarray, known: KnownDomains | None) -> Groups:
    """The conditions among a sample of frames, largest first. Each frame stands for `weights` frames of the footage."""
    views, repeats = _distinct_views(features[unknown])
    merged = _merged(views, _small_clusters(views))
    # A fixed camera may have one view of a condition, so a cluster that fills much of the footage counts too.
    shares = repeats * weights[unknown].sum() / (max(1, repeats.sum()) * weights.sum())
    clusters = [views[rows] for rows in merged if len(rows) >= FEWEST_FRAMES or shares[rows].sum() >= LARGE_SHARE]
    members = Groups(clusters, known).assign(features, unknown) == np.arange(len(clusters))[:, None]
    sizes, flagged = members @ weights, members @ (weights * unknown)
    # The router flags the oddest 3% of a known domain too. A cluster of those draws in mostly known frames.
    is_new = (flagged >= MOSTLY_UNKNOWN * sizes) & (members.sum(1) >= FEWEST_FRAMES)
    return Groups([clusters[index] for index in np.argsort(-sizes, kind="stable") if is_new[index]], known)


def k_means(features: np.ndarray, count: int) -> np.ndarray:
    """Each row's cluster, with every feature given the same say."""
    standardised = ((features - features.mean(0)) / (features.std(0) + 1e-3)).astype(np.float32)
    cv2.setRNGSeed(0)
    until = (cv2.TERM_CRITERIA_MAX_ITER + cv2.TERM_CRITERIA_EPS, 30, 1e-3)
    return cv2.kmeans(standardised, count, None, until, 3, cv2.KMEANS_PP_CENTERS)[1][:, 0]


def _distinct_views(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first frame of each view, and how many frames it stands for."""
    views, repeats = np.empty(features.shape), np.zeros(len(features), int)
    count = 0
    for row in features:
        gaps = _rms(views[:count] - row)
        if count and gaps.min() < SAME_VIEW:
            repeats[gaps.argmin()] += 1
        else:
            views[count], repeats[count] = row, 1
            count += 1
    return views[:count], repeats[:count]


def _small_clusters(views: np.ndarray) -> list[np.ndarray]:
    """The rows of more clusters than there can be conditions, so that none holds two."""
    labels = k_means(views, MOST_CLUSTERS) if len(views) > MOST_CLUSTERS else np.arange(len(views))
    return [np.flatnonzero(labels == label) for label in np.unique(labels)]


def _merged(views: np.ndarray, small: list[np.ndarray]) -> list[np.ndarray]:
    """Join the two most alike clusters that are not distinct, until all are."""
    if not (clusters := list(small)):
        return []
    means = [views[rows].mean(0) for rows in clusters]
    left = set(range(len(clusters)))
    whitening = _whitening(_covariance([np.concatenate([views[rows] - views[rows].mean(0) for rows in clusters])]))

    @functools.cache
    def unlikeness(pair: tuple[int, int]) -> float:
        """Less what varies inside every cluster, or the bright end of dusk would join another camera's day."""
        return float(np.linalg.norm((means[pair[0]] - means[pair[1]]) @ whitening))

    @functools.cache
    def gap(pair: tuple[int, int]) -> float:
        return float(_rms(means[pair[0]] - means[pair[1]]))

    @functools.cache
    def are_one(pair: tuple[int, int]) -> bool:
        return gap(pair) < SMALLEST_GAP or gap(pair) * _clarity(*(views[clusters[i]] for i in pair)) < DISTINCT

    while pair := next(filter(are_one, sorted(itertools.combinations(sorted(left), 2), key=unlikeness)), None):
        left = left - set(pair) | {len(clusters)}
        clusters.append(np.union1d(*(clusters[index] for index in pair)))
        means.append(views[clusters[-1]].mean(0))
    return [clusters[index] for index in sorted(left)]


def _clarity(first: np.ndarray, second: np.ndarray) -> float:
    """How well a router would tell two clusters apart: the d' of a linear discriminant, on held-out runs of frames."""
    if min(len(first), len(second)) < FOLDS:
        return SLOW_CHANGE
    runs = [np.array_split(cluster, FOLDS) for cluster in (first, second)]
    projected: tuple[list[float], list[float]] = [], []
    for fold in range(FOLDS):
        rest = [np.concatenate(own[:fold] + own[fold + 1 :]) for own in runs]
        origin, difference = rest[1].mean(0), rest[0].mean(0) - rest[1].mean(0)
        direction = np.linalg.solve(_covariance(rest), difference)
        for values, own in zip(projected, runs, strict=True):
            values.extend((own[fold] - origin) @ direction / (difference @ direction))
    deviation = np.sqrt((np.var(projected[0]) + np.var(projected[1])) / 2)
    return float((np.mean(projected[0]) - np.mean(projected[1])) / (deviation + 1e-9))


def _covariance(clusters: list[np.ndarray]) -> np.ndarray:
    """The clusters' average, shrunk towards its diagonal since they may have fewer frames than features."""
    covariance = np.mean([np.cov(each.T, bias=True) for each in clusters], axis=0)
    return (1 - SHRINKAGE) * covariance + np.diag(SHRINKAGE * covariance.diagonal() + 1e-4)


def _whitening(covariance: np.ndarray) -> np.ndarray:
    return np.linalg.inv(np.linalg.cholesky(covariance)).T


def _rms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors).mean(-1))
