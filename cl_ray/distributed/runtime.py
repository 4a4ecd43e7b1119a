"""Connecting to a cluster, or starting a Ray that lives and dies with the command."""

import logging
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import cl_ray
from cl_ray.core.errors import ClRayError
from cl_ray.io.scratch import scratch_folder

TOKEN = ".ray/auth_token"
EMBEDDED = {
    # Otherwise Ray finds this machine's address by opening a socket to a public resolver, and listens there.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    # At Ray's default of 15, any other load on the machine starves the workers.
    "RAY_worker_niceness": "0",
    # One machine is never preempted, and the watcher is a process more for each job.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    # A run's end is noticed at the next check, and the next job waits for that.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
}
# These name files or identities of this machine, which would mislead the AWS clients of another.
_LOCAL_ONLY = re.compile(r"PROFILE|_FILE$|CA_BUNDLE|ROLE_|CONTAINER_|DATA_PATH")


def cluster_address(address: str | None) -> str | None:
    address = address or os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


@contextmanager
def connect(address: str | None = None, **embedded: Any) -> Iterator[None]:
    """A Ray that the caller already runs is used and left running. `embedded` goes to `ray.init` for our own."""
    address = cluster_address(address)
    with ExitStack() as stack:
        stack.enter_context(environment({} if address else EMBEDDED))
        import ray

        if not ray.is_initialized():
            stack.enter_context(_quiet())
            forget_token()
            home = {} if address else stack.enter_context(private_home())
            if home:
                stack.enter_context(_watched(home["HOME"]))
            stack.callback(ray.shutdown)
            options = _joining(address) if address else _embedding() | embedded
            try:
                with environment(home), _keeping_sigterm():
                    ray.init(logging_level=logging.CRITICAL, log_to_driver=False, **options)
            except Exception as error:  # A start that times out on a busy machine raises nothing narrower.
                what = f"Ray at {address} cannot be reached" if address else "Ray could not start"
                raise ClRayError(f"{what}: {error}") from error
        yield


def forget_token() -> None:
    """Ray keeps the first token that a process reads, and would offer one cluster's to the next."""
    from ray._raylet import AuthenticationTokenLoader

    AuthenticationTokenLoader.instance().reset_cache()


def _embedding() -> dict[str, Any]:
    # Ray offers Apple Silicon's GPU, which no job uses, and jobs would queue for it.
    return {"address": "local", "include_dashboard": False} | ({"num_gpus": 0} if sys.platform == "darwin" else {})


def _joining(address: str) -> dict[str, Any]:
    if "://" in address:
        raise ClRayError(f"{address} is not a cluster's HOST:PORT. To run through Ray Jobs, use `cl-ray submit`.")
    if address != "auto":
        host, _, port = address.rpartition(":")
        try:  # Ray would keep trying for many minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except (OSError, ValueError, OverflowError):
            raise ClRayError(f"No Ray cluster answers at {address}. Give its head's HOST:PORT (6379).") from None
    # A submitted job has brought its own.
    submitted = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    return {"address": address, "runtime_env": None if submitted else job_environment()}


def job_environment() -> dict[str, Any]:
    """What a cluster's workers get from this machine: the package, and the settings of object storage."""
    names = [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_")) and not _LOCAL_ONLY.search(name)]
    return {"py_modules": [str(Path(cl_ray.__file__).parent)], "env_vars": {name: os.environ[name] for name in names}}


@contextmanager
def private_home() -> Iterator[dict[str, str]]:
    """A HOME for Ray's processes that mirrors the real one, plus the file that stops their cloud metadata probes."""
    real, marker = Path.home(), "ray_bootstrap_config.yaml"
    with scratch_folder() as folder:
        # With a read-only home, Ray makes itself a token in the private one.
        with suppress(OSError):
            for name in (".ray", ".cache", ".config"):
                (real / name).mkdir(exist_ok=True)
            with open(real / TOKEN, "x", opener=lambda path, flags: os.open(path, flags, 0o600)) as token:
                token.write(secrets.token_hex(32))
        Path(folder, ".ray").mkdir(0o700)
        for entry in (*real.glob("*"), *real.glob(TOKEN)):
            if entry.name not in (marker, ".ray"):
                Path(folder, entry.relative_to(real)).symlink_to(entry)
        Path(folder, marker).write_text("{}")
        # Ray's agents would overwrite their environment with their titles, and the watchdog knows them by it.
        yield {"HOME": str(folder), "SPT_NOENV": "1"}


@contextmanager
def _watched(home: str) -> Iterator[None]:
    """When a driver is killed, Ray's agents and the workers that were starting live on for minutes."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("watchdog.py")), home]
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    watchdog = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True, text=True, **quiet)
    try:
        yield
    finally:
        watchdog.communicate("\n")


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray's native handler would print a stack dump. The process's own handler stays, or else Ray's plain one."""
    own = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, own if callable(own) else signal.getsignal(signal.SIGTERM))


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _quiet() -> Iterator[None]:
    """Ray has no switch for its nodes' notices, and prints them on standard output, among our results."""
    from ray._private import worker

    print_notice, worker.print_to_stdstream = worker.print_to_stdstream, lambda *_, **__: None
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="ray")
            yield
    finally:
        worker.print_to_stdstream = print_notice
