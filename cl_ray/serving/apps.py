"""The experts as Serve applications. Each version gets a new one, so that none is ever redeployed under load."""

import math
import re
import secrets
from typing import Any

import ray
from ray import serve

from cl_ray.config.serve import ServeSettings
from cl_ray.serving.expert import GPU_BATCH, ExpertReplica
from cl_ray.serving.messages import Recipe


def prefix() -> str:
    """Of the names of this server's expert applications."""
    return f"{serve.get_replica_context().app_name}.expert."


def launch(store: str, recipe: Recipe, settings: ServeSettings, replicas: int, domains: int) -> str:
    """Start an expert without waiting for it, and give its application's name."""
    name = f"{prefix()}{re.sub('[^A-Za-z0-9]', '_', recipe.domain)}.{secrets.token_hex(3)}"
    gpus = settings.gpus
    if gpus is None:
        gpus = gpu_share(ray.cluster_resources().get("GPU", 0), domains * (settings.max_replicas + 1))
    batch = settings.batch_size or (GPU_BATCH if gpus else 1)
    deployment = serve.deployment(
        ExpertReplica,
        name="Expert",
        ray_actor_options={"num_cpus": settings.cpus, "num_gpus": gpus},
        autoscaling_config={
            "min_replicas": settings.min_replicas,
            "initial_replicas": min(max(replicas, settings.min_replicas, 1), settings.max_replicas),
            "max_replicas": settings.max_replicas,
            "target_ongoing_requests": settings.target_requests,
            "upscale_delay_s": settings.upscale_seconds,
            "downscale_delay_s": settings.downscale_seconds,
            "metrics_interval_s": 1,
            "look_back_period_s": 3,
        },
        max_ongoing_requests=max(2 * batch, 2 * math.ceil(settings.cpus), 10),
        max_constructor_retry_count=1,
        **lifecycle(settings),
    )
    target = serve.RunTarget(deployment.bind(store, recipe, settings), name=name, route_prefix=None)
    serve.run_many([target], wait_for_ingress_deployment_creation=False, wait_for_applications_running=False)
    return name


def gpu_share(gpus: float, replicas: int) -> float:
    """The largest share, in whole percent, with which `replicas` fit on `gpus`."""
    return max(100 // math.ceil(replicas / gpus), 1) / 100 if gpus else 0


def lifecycle(settings: ServeSettings) -> dict[str, Any]:
    """Options for all of our deployments: a dead replica is soon replaced, and a stopping one finishes its work."""
    return {
        "health_check_period_s": 2,
        "graceful_shutdown_wait_loop_s": 0.5,
        "graceful_shutdown_timeout_s": 2 * settings.timeout,
        "logging_config": {"enable_access_log": False},
    }


def running(app: Any) -> int:
    """The replicas that can answer, in an application's status."""
    return sum(deployment.replica_states.get("RUNNING", 0) for deployment in app.deployments.values())


def failure(app: Any) -> str:
    """The last line of the traceback in a failed application's status."""
    text = "\n".join([app.message, *(deployment.message for deployment in app.deployments.values())])
    causes = re.findall(r"^(?:\w+\.)*(\w*(?:Error|Exception): .+)", text, re.MULTILINE)
    return causes[-1] if causes else " ".join(text.split())


def delete_all_but(needed: set[str], status: dict[str, Any]) -> None:
    for name, app in status.items():
        if name.startswith(prefix()) and name not in needed and app.status != "DELETING":
            serve.delete(name, _blocking=False)
