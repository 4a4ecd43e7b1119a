"""Choosing the next point from the trials so far. It keeps no state, so a resumed sweep needs only their record."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState, create_trial

from cl_ray.config.tune import Range
from cl_ray.tasks.tune.space import Space
from cl_ray.tasks.tune.trial import Point, Trial

DRAWS = 16
"""So many times, a draw that repeats an earlier trial is drawn again."""


class Search:
    """Optuna's Tree-structured Parzen Estimator, after a few random points."""

    def __init__(self, space: Space, defaults: Point | None = None) -> None:
        self.space, settings, self._start = space, space.config.tune, space.start(defaults or {})
        self.distributions = {key: _distribution(space, key) for key in space.dimensions}
        self._options = [_options(distribution) for distribution in self.distributions.values()]
        size = math.prod(len(options) if options else math.inf for options in self._options)
        self.budget = int(min(settings.trials, size))
        self._seed, self._random_trials = settings.seed, min(10, max(2, self.budget // 3))

    def next(self, trials: Sequence[Trial]) -> Point:
        """A point that none of `trials` has."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = hash((self._seed, len(trials))) % 2**32
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=self._random_trials)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        study.add_trials(self._recorded(trial) for trial in trials if trial.status in ("completed", "stopped"))
        if not trials:
            study.enqueue_trial(self._encode(self._start))
        drawn = (study.ask(self.distributions).params for _ in range(DRAWS))
        listed = (dict(zip(self.distributions, values, strict=True)) for values in itertools.product(*self._options))
        tried = [self._encode(trial.point) for trial in trials]
        return self._decode(next(params for params in itertools.chain(drawn, listed) if params not in tried))

    def _recorded(self, trial: Trial) -> optuna.trial.FrozenTrial:
        """As pruned, a stopped trial ranks below those that went further, whatever its early score."""
        return create_trial(
            state=TrialState.COMPLETE if trial.status == "completed" else TrialState.PRUNED,
            value=trial.score,
            intermediate_values=trial.scores,
            params=self._encode(trial.point),
            distributions=self.distributions,
        )

    def _encode(self, point: Point) -> dict[str, Any]:
        """Optuna is given a choice's index, because the choice may be a list or a mapping."""
        dimensions = self.space.dimensions
        return {key: v if isinstance(d := dimensions[key], Range) else d.index(v) for key, v in point.items()}

    def _decode(self, params: dict[str, Any]) -> Point:
        return {
            key: params[key] if isinstance(d, Range) else d[params[key]] for key, d in self.space.dimensions.items()
        }


def _distribution(space: Space, key: str) -> BaseDistribution:
    if not isinstance(dimension := space.dimensions[key], Range):
        return CategoricalDistribution(range(len(dimension)))
    if space.is_whole(key):
        return IntDistribution(int(dimension.low), int(dimension.high), dimension.log)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)


def _options(distribution: BaseDistribution) -> Sequence[Any]:
    """Empty where they cannot be counted."""
    if isinstance(distribution, IntDistribution):
        return range(distribution.low, distribution.high + 1)
    return distribution.choices if isinstance(distribution, CategoricalDistribution) else ()
