"""Serving in the foreground, until a signal."""

import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from cl_ray.config import load_config, parse_overrides
from cl_ray.config.serve import ServeSettings
from cl_ray.distributed.runtime import connect, environment
from cl_ray.errors import ClRayError, ConfigError, StoreError
from cl_ray.files import redact
from cl_ray.serving.access import Access
from cl_ray.serving.messages import Service
from cl_ray.store import Store, StoreLocation

APP = "cl-ray"


def serve(store: StoreLocation, *overrides: str, say: Callable[[str], None] = print, **settings: Any) -> None:
    """Serve a store, or a config file's store, until SIGTERM or Ctrl-C. Requests in progress are then finished."""
    given = parse_overrides([override.removeprefix("serve.") for override in overrides], settings)
    is_config = os.fspath(store).endswith((".yaml", ".yml"))
    config = load_config(store if is_config else {"store": store}, settings={"serve": given})
    Access.from_environment().require_for(config.serve.host)
    opened = Store(config.store)
    if not any(entry.live and entry.kind == "domain" for entry in opened.manifest().entries.values()):
        raise StoreError(f"{opened} has no live domain. Add one, or promote a staged one.")
    say(redact(f"Starting the experts of {opened} ..."))
    with running(config.store, config.serve) as (url, reconciler), _signalled() as stop:
        service = reconciler.service.remote().result()
        if not service.releases:
            raise StoreError(" ".join(["No expert can start.", *_facts(service)]))
        told = _facts(service)
        say("\n".join([*told, f"Serving at {url}"]))
        while not stop.wait(1):
            facts = _poll(reconciler) or told
            for fact in (fact for fact in facts if fact not in told):
                say(fact)
            told = facts
        say("Finishing the requests in progress ...")


@contextmanager
def running(store: str, settings: ServeSettings) -> Iterator[tuple[str, Any]]:
    """A server that is ready: its URL, and a handle to its reconciler."""
    port = _free_port(settings.host, settings.port)
    with environment({"RAY_SERVE_LOG_TO_STDERR": "0"}), connect(), ExitStack() as stack:
        import ray
        from ray import serve as ray_serve

        from cl_ray.serving.application import bind

        quiet = {"log_level": "ERROR", "enable_access_log": False}
        ray_serve.start(http_options={"host": settings.host, "port": port}, logging_config=quiet)
        stack.callback(ray_serve.delete, APP)
        try:
            ray_serve.run(bind(store, settings), name=APP)
        except RuntimeError as error:
            raise ClRayError(f"The server cannot start: {str(error).strip().splitlines()[-1]}") from error
        reconciler = ray_serve.get_deployment_handle("Reconciler", APP)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        yield f"http://{host}:{port}", reconciler
        with suppress(TimeoutError, ray.exceptions.RayError):
            reconciler.drain.remote().result(timeout_s=2 * settings.timeout)


def _free_port(host: str, port: int) -> int:
    """Serve would share a port with another Serve without a word, each taking some of the connections."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        cause = os.strerror(error.errno) if (error.errno or 0) > 0 else "there is no such address"
        raise ConfigError(f"Port {port} of {host} cannot be used: {cause}. Choose another --port or --host.") from None


@contextmanager
def _signalled() -> Iterator[threading.Event]:
    stop = threading.Event()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _poll(reconciler: Any) -> list[str] | None:
    """None while the reconciler restarts."""
    from ray.exceptions import RayError

    with suppress(TimeoutError, RayError):
        service = reconciler.service.remote().result(timeout_s=5)
        return service and _facts(service)
    return None


def _facts(service: Service) -> list[str]:
    live = [
        " + ".join([f"{name}: serving {release.version}", *map(" ".join, release.specialists.items())])
        for name, release in service.releases.items()
    ]
    failing = [f"{name}: the live version cannot start: {problem}" for name, problem in service.problems.items()]
    return [*live, *failing, *filter(None, [service.store_problem])]
