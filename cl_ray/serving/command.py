"""Serving in the foreground, until a signal."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cl_ray.config import load_config, parse_overrides
from cl_ray.core.errors import StoreError, choices, redact
from cl_ray.inference.stopping import signalled
from cl_ray.serving.messages import Service
from cl_ray.serving.server import running
from cl_ray.store import StoreLocation

NEWS_SECONDS = 2


def serve(store: StoreLocation, *overrides: str, say: Callable[[str], None] = print, **settings: Any) -> None:
    """Serve a store over HTTP until SIGTERM or Ctrl-C. Requests in progress are then finished.

    Args:
        store: The store's folder or URI, or a config file that names one.
        *overrides: Serve settings as text, such as "max_replicas=4".
        say: Called with each line of news, such as the address or a new version in service.
        **settings: Serve settings as keywords, such as `port=8080`.

    Example:
        >>> cl_ray.serve("runs/roads", port=8080)
    """
    given = parse_overrides([override.removeprefix("serve.") for override in overrides], settings)
    is_config = os.fspath(store).endswith((".yaml", ".yml"))
    config = load_config(store if is_config else {"store": store}, settings={"serve": given})
    say(redact(f"Starting a server for {config.store} ..."))
    with running(config.store, config.serve) as (url, reconciler), signalled() as stop:
        service = reconciler.service.remote().result()
        if not service.releases:
            raise StoreError(" ".join(["No expert can start.", *_facts(service)]))
        for name in sorted(set(config.serve.dedicated) - service.releases.keys() - service.problems.keys()):
            say(f"serve.dedicated names {name!r}, which is not a live domain yet. {choices(name, service.releases)}")
        say("\n".join([*_facts(service), f"Serving at {url}"]))
        while not stop.wait(NEWS_SECONDS):
            before, service = service, _poll(reconciler) or service
            said = set(_facts(before))
            for fact in _facts(service):
                if fact not in said:
                    say(fact)
            for name in before.releases.keys() - service.releases.keys():
                say(f"{name}: out of service")
        say("Finishing the requests in progress ...")


def _poll(reconciler: Any) -> Service | None:
    """None while the reconciler restarts."""
    from ray.exceptions import RayError

    with suppress(TimeoutError, RayError):
        return reconciler.service.remote().result(timeout_s=5)
    return None


def _facts(service: Service) -> list[str]:
    live = [
        " + ".join([f"{name}: serving {release.version}", *map(" ".join, release.specialists.items())])
        for name, release in service.releases.items()
    ]
    failing = [f"{name}: the live version cannot start: {problem}" for name, problem in service.problems.items()]
    return [*live, *failing, *filter(None, [service.store_problem])]
