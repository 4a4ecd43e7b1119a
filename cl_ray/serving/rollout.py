"""Bringing the running experts into step with the store."""

import time
from dataclasses import dataclass
from typing import Any

import ray
from pydantic import TypeAdapter
from ray import serve
from ray.experimental import internal_kv

from cl_ray.config.serve import ReplicaSettings, ServeSettings
from cl_ray.core.errors import ClRayError, redact
from cl_ray.serving import apps
from cl_ray.serving.messages import Recipe, Release, Service
from cl_ray.store import Store
from cl_ray.store.records import digest_of

START_SECONDS = 900
ASK_SECONDS = 60
RETRY_SECONDS = 60
_RELEASES = TypeAdapter(dict[str, Release])


@dataclass
class Attempt:
    """To start a recipe. After a failure it has no application until the next try."""

    app: str | None = None
    deadline: float = 0
    """To be running by, or else to try again at."""
    failures: int = 0
    problem: str | None = None


class Rollout:
    """A domain keeps its release until the next one is running. Releases are noted in Ray's key-value store, so that
    a new reconciler carries on with the same experts."""

    def __init__(self, location: str, settings: ServeSettings) -> None:
        self._store, self._settings = Store(location), settings
        self._manifest = self._store.manifest()
        replica_settings = settings.model_dump(include=set(ReplicaSettings.model_fields))
        self._setup = digest_of([replica_settings, dict(ray.get_runtime_context().runtime_env)])
        self._note = f"{apps.prefix()}{digest_of(self._store.location)}"
        self._releases = _RELEASES.validate_json(internal_kv._internal_kv_get(self._note) or "{}")
        self._attempts: dict[Recipe, Attempt] = {}

    def step(self, status: dict[str, Any]) -> Service:
        """`status` is that of every Serve application."""
        store_problem = None
        try:
            self._manifest = self._store.manifest()
        except (ClRayError, OSError) as error:
            store_problem = redact(str(error))
        wanted = self._wanted()
        releases = {name: r for name, r in self._releases.items() if name in wanted and r.app in status}
        replicas = {name: apps.running(status[release.app]) for name, release in releases.items()}
        behind = [r for name, r in wanted.items() if name not in releases or releases[name].recipe != r]
        self._attempts = {recipe: self._attempts.get(recipe) or Attempt() for recipe in behind}
        for recipe, attempt in self._attempts.items():
            if attempt.app and attempt.app in status and status[attempt.app].status == "RUNNING":
                releases[recipe.domain] = self._release(recipe, attempt.app)
                replicas[recipe.domain] = apps.running(status[attempt.app])
            elif attempt.app:
                self._watch(attempt, status.get(attempt.app))
            elif time.monotonic() >= attempt.deadline:
                size = replicas.get(recipe.domain, 1)
                attempt.app = apps.launch(self._store.location, recipe, self._settings, size, len(wanted))
                attempt.deadline = time.monotonic() + START_SECONDS
        if releases != self._releases:
            internal_kv._internal_kv_put(self._note, _RELEASES.dump_json(releases))
            self._releases = dict(sorted(releases.items()))
        # Only now, so that a step that fails halfway forgets no running expert.
        for release in releases.values():
            self._attempts.pop(release.recipe, None)
        return Service(
            self._store.location,
            self._manifest.revision,
            self._releases,
            replicas,
            [recipe.domain for recipe, attempt in self._attempts.items() if attempt.app],
            {recipe.domain: attempt.problem for recipe, attempt in self._attempts.items() if attempt.problem},
            store_problem,
        )

    def needed(self) -> set[str]:
        """The applications that serve or are starting."""
        return {r.app for r in self._releases.values()} | {a.app for a in self._attempts.values() if a.app}

    def _wanted(self) -> dict[str, Recipe]:
        live = [(name, entry.kind, entry.live) for name, entry in sorted(self._manifest.entries.items()) if entry.live]
        classes = tuple(digest for _, kind, digest in live if kind == "class")
        return {name: Recipe(name, digest, classes, self._setup) for name, kind, digest in live if kind == "domain"}

    def _release(self, recipe: Recipe, app: str) -> Release:
        handle = serve.get_app_handle(app)
        try:
            classes = handle.classes.remote().result(timeout_s=ASK_SECONDS)
        finally:
            handle.shutdown()
        specialists = {version.name: version.id for version in map(self._store.version, recipe.class_digests)}
        return Release(recipe, app, self._store.version(recipe.digest).id, specialists, classes)

    def _watch(self, attempt: Attempt, app: Any) -> None:
        if app is None:
            attempt.problem = "Its Serve application was deleted."
        elif app.status == "DEPLOY_FAILED" or time.monotonic() > attempt.deadline:
            attempt.problem = redact(apps.failure(app))
        else:
            return
        attempt.app, attempt.deadline = None, time.monotonic() + RETRY_SECONDS * 2 ** min(attempt.failures, 6)
        attempt.failures += 1
