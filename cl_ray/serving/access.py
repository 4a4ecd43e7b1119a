"""The API key. Only its digest travels to the replicas."""

import hashlib
import hmac
import ipaddress
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from cl_ray.core.errors import ConfigError

VARIABLE = "CL_RAY_API_KEY"


@dataclass(frozen=True)
class Access:
    digest: bytes | None

    @classmethod
    def from_environment(cls) -> Self:
        key = os.environ.get(VARIABLE, "").strip()
        if not (key.isascii() and key.isprintable()):
            raise ConfigError(f"{VARIABLE} travels in a header, so it can hold only printable ASCII.")
        return cls(_digest(key) if key else None)

    def require_for(self, host: str) -> None:
        if not (self.digest or _is_loopback(host)):
            raise ConfigError(
                f"Other machines can reach {host or 'every address'}, so serving there needs an API key. "
                f"Set {VARIABLE} to a long random string, or serve on 127.0.0.1."
            )

    def allows(self, key: str) -> bool:
        return self.digest is None or hmac.compare_digest(self.digest, _digest(key))


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"
