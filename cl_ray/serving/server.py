"""Starting a server from this process, and stopping it."""

import logging
import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from cl_ray.config.serve import ServeSettings
from cl_ray.core.errors import ClRayError, ConfigError, StoreError
from cl_ray.distributed.runtime import cluster_address, connect, environment
from cl_ray.serving.access import Access
from cl_ray.serving.placement import bases_of, place, recipes_of
from cl_ray.store import Store

APP = "cl-ray"
SERVE_ENVIRONMENT = {
    "RAY_SERVE_LOG_TO_STDERR": "0",
    # Ray's own polling suits a large cluster. On one idle machine it would take a sixth of a core.
    "RAY_SERVE_METRICS_EXPORT_INTERVAL_MS": "10000",
    "RAY_SERVE_CONTROL_LOOP_INTERVAL_S": "0.3",
    "RAY_SERVE_AUTOSCALING_METRIC_RECORD_INTERVAL_FACTOR": "0.5",
    "RAY_raylet_report_resources_period_milliseconds": "1000",
    "RAY_task_events_report_interval_ms": "0",
    "RAY_event_stats": "0",
    "REPORTER_UPDATE_INTERVAL_MS": "30000",
    "LOG_NAME_UPDATE_INTERVAL_S": "30",
    # On a busy machine the proxy can take longer to start than Serve waits for it.
    "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",
    # Ray lowers its workers' priority, so that any other program on the machine would starve the replicas.
    "RAY_worker_niceness": "0",
}


@contextmanager
def running(store: str, settings: ServeSettings) -> Iterator[tuple[str, Any]]:
    """A server that is ready: its URL, and a handle to its reconciler."""
    Access.from_environment().require_for(settings.host)
    source = Store(store)
    if not (recipes := recipes_of(source.manifest())):
        raise StoreError(f"{store} has no live domain. Add one, or promote a staged one.")
    groups = len(set(place(bases_of(source, recipes), settings).values()))
    port = _free_port(settings.host, settings.port)
    with environment(SERVE_ENVIRONMENT), connect(), ExitStack() as stack:
        import ray
        from ray import serve as ray_serve

        from cl_ray.serving.application import bind

        if not cluster_address(None):
            _require_room(settings, groups, ray.cluster_resources())
        logging.getLogger("ray.serve").setLevel(logging.ERROR)
        # A running Serve would ignore our address, and let us replace and then delete another's application.
        if ray_serve.status().proxies:
            raise ClRayError(
                "Ray Serve already runs on this cluster. Add cl_ray.serving:build to its config, or stop it with "
                "`serve shutdown`, or set RAY_ADDRESS=local to serve from this machine."
            )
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


def _require_room(settings: ServeSettings, groups: int, resources: dict[str, float]) -> None:
    """Ray would wait for ever for what this machine lacks."""
    replicas = (groups + 1) * max(settings.min_replicas, 1)
    for_routers = settings.routers * settings.router_gpus
    if for_routers > resources.get("GPU", 0):
        raise ConfigError(
            f"serve.router_gpus: the routers need {for_routers:g} GPUs, but this machine has "
            f"{resources.get('GPU', 0):g}. Lower it."
        )
    for name, share, taken in (("CPU", settings.cpus, 0), ("GPU", settings.gpus or 0, for_routers)):
        if replicas * share > (free := resources.get(name, 0) - taken) + 1e-6:
            raise ConfigError(
                f"serve.{name.lower()}s: {replicas} replicas, for the domains and one replacement, need "
                f"{replicas * share:g} {name}s, but this machine has {free:g}. Lower it."
            )


def _free_port(host: str, port: int) -> int:
    """Serve would share a port with another Serve without a word, each taking some of the connections."""
    try:
        with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
            return probe.getsockname()[1]
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such address"
        raise ConfigError(f"Port {port} of {host} cannot be used: {cause}. Choose another --port or --host.") from None
