"""Sending commands through Ray Jobs, and following them."""

import asyncio
import logging
import os
import re
import shlex
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cl_ray.core.errors import ClRayError, redact
from cl_ray.distributed.runtime import environment, job_environment
from cl_ray.distributed.submission import RESULT, Request

STOP_SECONDS = 30
"""A stopped job has this long to finish its files."""
_RAYS_PREAMBLE = re.compile(r"\S+ \S+\sINFO job_manager\.py|Running entrypoint for job ")


class Jobs:
    """The Jobs API at a cluster's dashboard address. Ray finds the token: RAY_AUTH_TOKEN, or ~/.ray/auth_token."""

    def __init__(self, address: str) -> None:
        self.address = address if "://" in address else f"http://{address}"
        if not self.address.startswith(("http://", "https://")):
            raise ClRayError(f"{address} is not a dashboard's URL, such as http://127.0.0.1:8265.")
        from ray.job_submission import JobSubmissionClient

        # These narrate every upload.
        for module in ("dashboard.modules.dashboard_sdk", "dashboard.modules.job.sdk", "_private.runtime_env"):
            logging.getLogger(f"ray.{module}").setLevel(logging.WARNING)
        # Ray prefers RAY_ADDRESS to its argument, and this variable to both.
        with self._explained(), environment({"RAY_API_SERVER_ADDRESS": self.address}):
            self._client = JobSubmissionClient(self.address)

    def submit(self, command: Sequence[str], given: Mapping[str, Any], variables: Sequence[str] = ()) -> str:
        """`given` is the command's parsed arguments, and `variables` are further environment variables to pass on."""
        if unset := [name for name in variables if name not in os.environ]:
            raise ClRayError(f"--env takes the name of a variable that is set here, not {unset[0].partition('=')[0]}.")
        runtime = job_environment()
        runtime["env_vars"] |= {name: os.environ[name] for name in variables}
        runtime["env_vars"] |= {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS), "COLUMNS": "160"}
        # A cluster that mounts this virtual environment may have been started from it without activating it.
        path = f'PATH={shlex.quote(sys.prefix)}/bin:"$PATH" ' if sys.prefix != sys.base_prefix else ""
        with tempfile.TemporaryDirectory() as upload:
            Request.pack(command, given, Path(upload))
            with self._explained():
                return self._client.submit_job(
                    entrypoint=f"{path}python -m cl_ray jobs run",
                    submission_id=f"{command[0]}-{uuid.uuid4().hex[:8]}",
                    runtime_env={**runtime, "working_dir": upload},
                    metadata={"command": shlex.join(map(redact, command))},
                )

    def status(self, job: str | None = None) -> list[dict[str, Any]]:
        """One job, or all that were submitted, oldest first."""
        with self._explained():
            found = [self._client.get_job_info(job)] if job else self._client.list_jobs()
        return [
            {
                "id": info.submission_id,
                "status": info.status.value.lower(),
                "exit_code": info.driver_exit_code,
                "started": datetime.fromtimestamp(info.start_time / 1000, UTC).isoformat(timespec="seconds"),
                "command": (info.metadata or {}).get("command") or redact(info.entrypoint),
                # When the command itself failed, its log says why.
                "message": redact(info.message or "") if info.driver_exit_code is None else "",
            }
            for info in sorted(found, key=lambda info: info.start_time)
            if info.submission_id
        ]

    def logs(self, job: str, show: Callable[[str, bool], None], *, follow: bool = False) -> None:
        """Call `show` with each line, and whether it is of the command's standard output."""

        def emit(text: str) -> None:
            for line in text.splitlines():
                if not _RAYS_PREAMBLE.match(line):
                    show(line.removeprefix(RESULT), line.startswith(RESULT))

        async def tail() -> None:
            rest = ""
            async for text in self._client.tail_job_logs(job):
                lines, _, rest = (rest + text).rpartition("\n")
                emit(lines)
            emit(rest)

        self.status(job)
        with self._explained():
            asyncio.run(tail()) if follow else emit(self._client.get_job_logs(job))

    def wait(self, job: str) -> dict[str, Any]:
        while (status := self.status(job)[0])["status"] in ("pending", "running"):
            time.sleep(0.5)
        return status

    def stop(self, job: str) -> dict[str, Any]:
        with self._explained():
            self._client.stop_job(job)
        return self.wait(job)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from aiohttp import ClientError
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise ClRayError(
                f"{self.address} needs the cluster's token. Set RAY_AUTH_TOKEN, or put it in ~/.ray/auth_token."
            ) from None
        except (OSError, ClientError) as error:
            raise ClRayError(f"No Ray dashboard answers at {self.address} (its usual port is 8265): {error}") from None
        except RuntimeError as error:
            raise ClRayError(f"{self.address}: {error}") from None
