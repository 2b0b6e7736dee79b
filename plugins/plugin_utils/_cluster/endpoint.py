"""Where an API server is and how we log in, as plain data."""

from __future__ import annotations

import base64
import ssl
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from .._common.errors import CpuManagerError
from .._common.findings import Code

BAD_CONNECTION = Code("api_configuration_invalid", "error", "A kubeconfig, credential or address cannot be used.")
NO_LIBRARY = Code("kubernetes_package_missing", "error", "The controller lacks a Python package for the API.")


@dataclass(frozen=True)
class Endpoint:
    """`expires_at` (epoch seconds) says when to log in again. `impersonation` holds HTTP headers."""

    url: str = field(repr=False)
    tls: ssl.SSLContext | None = None
    authorization: str | None = field(default=None, repr=False)
    proxy: str | None = field(default=None, repr=False)
    proxy_tls: ssl.SSLContext | None = None
    server_name: str | None = None
    expires_at: float | None = None
    impersonation: tuple[tuple[str, str], ...] = ()
    compression: bool = True

    @property
    def address(self) -> str:
        """The URL without any password in it."""
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


@dataclass(frozen=True)
class Response:
    """`retry_after` is the pause in seconds that the server asks for, or 0."""

    status: int
    headers: Mapping[str, str]
    body: bytes
    retry_after: float = 0


def basic_authorization(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


def invalid(message: str, remedy: str) -> CpuManagerError:
    return CpuManagerError(message, remedy, BAD_CONNECTION)


def missing_package(purpose: str, package: str) -> CpuManagerError:
    return CpuManagerError(
        f"{purpose} needs the Python package `{package}` on the controller.",
        f"Install it for the Python that runs Ansible: `{sys.executable} -m pip install {package}`.",
        NO_LIBRARY,
    )
