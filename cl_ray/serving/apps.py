"""Groups of experts as Serve applications. None is ever redeployed, which would stall its requests."""

import math
import re
import secrets
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from ray import serve
from ray.serve.exceptions import DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from cl_ray.config.serve import ServeSettings
from cl_ray.serving.expert import GPU_BATCH, ExpertReplica
from cl_ray.serving.loaded import cause_of
from cl_ray.serving.messages import Group, Recipe, TrialResult
from cl_ray.serving.releases import SavedReleases

_TRIALS = ThreadPoolExecutor(64)


def prefix() -> str:
    """Of the names of this server's expert applications."""
    return f"{serve.get_replica_context().app_name}.expert."


def launch(
    store: str, group: Group, recipes: list[Recipe], saved: SavedReleases, settings: ServeSettings, replicas: int
) -> str:
    """Start a group without waiting for it, and give its application's name."""
    name = f"{prefix()}{re.sub('[^A-Za-z0-9]', '_', group.domain or 'shared')}.{secrets.token_hex(3)}"
    batch = settings.batch_size or (GPU_BATCH if group.gpus else 1)
    deployment = serve.deployment(
        ExpertReplica,
        name="Expert",
        ray_actor_options={"num_cpus": settings.cpus, "num_gpus": group.gpus},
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
    bound = deployment.bind(store, group, recipes, saved, settings)
    target = serve.RunTarget(bound, name=name, route_prefix=None)
    serve.run_many([target], wait_for_ingress_deployment_creation=False, wait_for_applications_running=False)
    return name


def try_out(app: str, recipes: list[Recipe], seconds: float) -> Future[dict[Recipe, TrialResult]]:
    """Have every running replica load the recipes. A recipe passes if it works in all of them."""

    def ask() -> list[dict[Recipe, TrialResult]]:
        # Not Serve's cached one: once shut down, a handle can no longer ask for a replica.
        handle = DeploymentHandle("Expert", app)
        try:
            return handle.broadcast("try_out", recipes).results(timeout_s=seconds)
        except DeploymentUnavailableError:  # It has shrunk to no replica, and only a plain request starts one.
            return [handle.try_out.remote(recipes).result(timeout_s=seconds)]
        finally:
            handle.shutdown()

    def judge() -> dict[Recipe, TrialResult]:
        try:
            answers = ask()
        except Exception as error:
            return dict.fromkeys(recipes, TrialResult(problem=cause_of(error).splitlines()[0]))
        return {r: max((answer[r] for answer in answers), key=lambda result: bool(result.problem)) for r in recipes}

    return _TRIALS.submit(judge)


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


def is_up(app: Any) -> bool:
    """One replica is enough: the others may be waiting for room that the application before it still holds."""
    return app.status == "RUNNING" or running(app) > 0


def cannot_start(app: Any) -> bool:
    return app.status == "DEPLOY_FAILED" and not running(app)


def is_down(app: Any) -> bool:
    return app.status in ("DEPLOY_FAILED", "UNHEALTHY") and not running(app)


def failure(app: Any) -> str:
    """The last line of the traceback in a failed application's status."""
    text = "\n".join([app.message, *(deployment.message for deployment in app.deployments.values())])
    causes = re.findall(r"^(?:\w+\.)*(\w*(?:Error|Exception): .+)", text, re.MULTILINE)
    return re.sub("^(Store|ClRay|Config)Error: ", "", causes[-1]) if causes else " ".join(text.split())


def delete_all_but(needed: set[str], status: dict[str, Any]) -> None:
    for name, app in status.items():
        if name.startswith(prefix()) and name not in needed and app.status != "DELETING":
            serve.delete(name, _blocking=False)
