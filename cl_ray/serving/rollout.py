"""Bringing the running experts into step with the store."""

import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

import ray

from cl_ray.config.serve import ReplicaSettings, ServeSettings
from cl_ray.core.errors import ClRayError, redact
from cl_ray.serving import apps
from cl_ray.serving.messages import Group, Recipe, Release, Service, TrialResult
from cl_ray.serving.placement import bases_of, place, recipes_of
from cl_ray.serving.releases import SavedReleases
from cl_ray.store import Store
from cl_ray.store.records import digest_of

START_SECONDS = 900
RETRY_SECONDS = 60


@dataclass
class Attempt:
    """To put a recipe in service in a group. After a failure it has no application until the next try."""

    recipe: Recipe
    group: Group
    app: str | None = None
    trial: Future[dict[Recipe, TrialResult]] | None = field(default=None, repr=False)
    deadline: float = 0
    """To be in service by, or else to try again at."""
    failures: int = 0
    problem: str | None = None

    def fail(self, problem: str) -> None:
        self.app, self.trial, self.problem = None, None, problem
        self.deadline = time.monotonic() + RETRY_SECONDS * 2 ** min(self.failures, 6)
        self.failures += 1


class Rollout:
    """A domain keeps its release until the next one has passed its trial."""

    def __init__(self, location: str, settings: ServeSettings) -> None:
        self._store, self._settings = Store(location), settings
        self._manifest = self._store.manifest()
        replica_settings = settings.model_dump(include=set(ReplicaSettings.model_fields))
        self._setup = digest_of([replica_settings, dict(ray.get_runtime_context().runtime_env)])
        self._saved = SavedReleases(f"{apps.prefix()}releases.{digest_of(self._store.location)}")
        self._releases = self._saved.read()
        self._wanted: dict[Recipe, Group] = {}
        self._placed_revision: int | None = None
        self._attempts: dict[str, Attempt] = {}

    def step(self, status: dict[str, Any]) -> Service:
        """`status` is that of every Serve application."""
        store_problem = self._read_store()
        domains = {recipe.domain for recipe in self._wanted}
        releases = {name: r for name, r in self._releases.items() if name in domains and r.app in status}
        self._attempts = {
            recipe.domain: self._attempt(recipe, group)
            for recipe, group in self._wanted.items()
            if not ((release := releases.get(recipe.domain)) and (release.recipe, release.group) == (recipe, group))
        }
        passed = {name: r for name, attempt in self._attempts.items() if (r := self._outcome(attempt, status))}
        releases = dict(sorted((releases | passed).items()))
        if releases != self._releases:
            self._saved.write(releases)
            self._releases = releases
        # Only now, so that a step that fails halfway forgets no running application.
        self._attempts = {name: attempt for name, attempt in self._attempts.items() if name not in passed}
        replicas = {name: apps.running(status[release.app]) for name, release in releases.items()}
        self._find_apps(status, replicas)
        self._start_trials(status)
        return Service(
            self._store.location,
            self._manifest.revision,
            releases,
            replicas,
            [name for name, attempt in self._attempts.items() if attempt.app],
            {name: attempt.problem for name, attempt in self._attempts.items() if attempt.problem},
            store_problem,
        )

    def is_behind(self) -> bool:
        """Whether the store has changed since the last step, or cannot be read. Asking costs far less than a step."""
        try:
            return self._store.revisions()[-1] != self._placed_revision
        except (ClRayError, OSError):
            return True

    def needed(self) -> set[str]:
        """The applications that serve or are starting."""
        return {r.app for r in self._releases.values()} | {a.app for a in self._attempts.values() if a.app}

    def _apps(self) -> dict[Group, str]:
        starting = {attempt.group: attempt.app for attempt in self._attempts.values() if attempt.app}
        return starting | {release.group: release.app for release in self._releases.values()}

    def _read_store(self) -> str | None:
        """Gives the reason if it cannot be read."""
        problem = None
        try:
            if (newest := self._store.revisions()[-1]) != self._manifest.revision or self._attempts:
                self._manifest = self._store.manifest(newest)
        except (ClRayError, OSError) as error:
            problem = redact(str(error))
        if self._placed_revision != self._manifest.revision or self._attempts:
            bases = bases_of(self._store, recipes_of(self._manifest))
            gpus = max(0, ray.cluster_resources().get("GPU", 0) - self._settings.routers * self._settings.router_gpus)
            self._wanted = place(bases, self._settings, running=self._apps(), gpus=gpus, setup=self._setup)
            self._placed_revision = self._manifest.revision
        return problem

    def _attempt(self, recipe: Recipe, group: Group) -> Attempt:
        begun = self._attempts.get(recipe.domain)
        return begun if begun and (begun.recipe, begun.group) == (recipe, group) else Attempt(recipe, group)

    def _outcome(self, attempt: Attempt, status: dict[str, Any]) -> Release | None:
        """The release, if the attempt has passed its trial. A failure is noted in the attempt."""
        if not attempt.app:
            return None
        if attempt.app not in status:
            attempt.fail("Its Serve application was deleted.")
        elif attempt.trial and attempt.trial.done():
            result = attempt.trial.result()[attempt.recipe]
            if not result.problem:
                return self._release(attempt.recipe, attempt.group, attempt.app, result.classes)
            attempt.fail(result.problem)
        elif apps.cannot_start(status[attempt.app]) or time.monotonic() > attempt.deadline:
            attempt.fail(redact(apps.failure(status[attempt.app])))
        return None

    def _release(self, recipe: Recipe, group: Group, app: str, classes: tuple[str, ...]) -> Release:
        specialists = {version.name: version.id for version in map(self._store.version, recipe.class_digests)}
        return Release(recipe, group, app, self._store.version(recipe.digest).id, specialists, classes)

    def _find_apps(self, status: dict[str, Any], replicas: dict[str, int]) -> None:
        """Give each attempt that is due its group's application, which is started if there is none."""
        due = [a for a in self._attempts.values() if not a.app and time.monotonic() >= a.deadline]
        # Replicas start with the versions in service. If those no longer load, their successors need a fresh start.
        leaving = {attempt.recipe.domain for attempt in due}
        staying = {release.app for name, release in self._releases.items() if name not in leaving}
        down = {app for app in self.needed() - staying if app in status and apps.is_down(status[app])}
        known = {group: app for group, app in self._apps().items() if app not in down}
        for attempt in due:
            if attempt.group not in known:
                recipes = [other.recipe for other in due if other.group == attempt.group]
                size = max(replicas.get(recipe.domain, 1) for recipe in recipes)
                known[attempt.group] = apps.launch(
                    self._store.location, attempt.group, recipes, self._saved, self._settings, size
                )
            attempt.app, attempt.deadline = known[attempt.group], time.monotonic() + START_SECONDS

    def _start_trials(self, status: dict[str, Any]) -> None:
        waiting = [a for a in self._attempts.values() if a.app in status and not a.trial]
        for app in {attempt.app for attempt in waiting if attempt.app and apps.is_up(status[attempt.app])}:
            together = [attempt for attempt in waiting if attempt.app == app]
            trial = apps.try_out(app, [attempt.recipe for attempt in together], START_SECONDS)
            for attempt in together:
                attempt.trial = trial
