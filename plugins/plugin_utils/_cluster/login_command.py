"""A kubeconfig's `exec` login. The official package drops several of its fields, and a certificate beside a token."""

from __future__ import annotations

import json
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from .endpoint import invalid

# Long enough to log in through a browser, and shorter than the rollout's lock lasts.
TIMEOUT = 180

_TRY_KUBECTL = "Check that you are logged in on the controller: `kubectl version` shows the command's error."


@dataclass(frozen=True)
class Credentials:
    """`certificate` is a client certificate and its key, as PEM."""

    token: str | None = field(default=None, repr=False)
    certificate: str | None = field(default=None, repr=False)
    expires_at: float | None = None


def run_login_command(
    label: str, config: Mapping[str, Any], cluster: Mapping[str, Any], environ: Mapping[str, str]
) -> Credentials:
    """`config` is the `exec` entry, with its file's `directory`. What the command prints is never quoted."""
    for key in ("command", "apiVersion"):
        if not config.get(key):
            raise invalid(f"{label} has an `exec` without `{key}`.", "Add it.")
    subject = f"{label} logs in with the command {config['command']!r}"
    if config.get("interactiveMode") not in (None, "", "Never", "IfAvailable"):
        raise invalid(
            f"{subject} and `interactiveMode: {config['interactiveMode']}`, but Ansible has no terminal for it.",
            "Log in beforehand and set `interactiveMode: IfAvailable`, or use a kubeconfig with a token.",
        )
    spec = {"interactive": False, **({"cluster": cluster} if config.get("provideClusterInfo") else {})}
    request = {"apiVersion": config["apiVersion"], "kind": "ExecCredential", "spec": spec}
    variables = {each["name"]: str(each.get("value") or "") for each in config.get("env") or ()}
    try:
        done = subprocess.run(
            [config["command"], *map(str, config.get("args") or ())],
            check=False,
            env={**environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request, default=str)},
            cwd=config["directory"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=TIMEOUT,
        )
    except OSError as error:
        hint = " ".join(str(config.get("installHint") or "").split())
        raise invalid(
            f"{subject}, which cannot be run: {error.strerror}.", f"Install it on the controller. {hint}".strip()
        ) from None
    except subprocess.TimeoutExpired:
        raise invalid(f"{subject}, which did not end in {TIMEOUT} s.", _TRY_KUBECTL) from None
    try:
        if done.returncode:
            raise ValueError(f"it ended with code {done.returncode}")
        return _credentials(done.stdout, config["apiVersion"])
    except ValueError as error:
        raise invalid(f"{subject}, which gave no credentials: {error}.", _TRY_KUBECTL) from None


def _credentials(output: bytes, api_version: str) -> Credentials:
    try:
        answer = json.loads(output)
        version, status = answer["apiVersion"], answer["status"]
        token, certificate, key = (status.get(name) for name in ("token", "clientCertificateData", "clientKeyData"))
        expiry = status.get("expirationTimestamp")
        expires_at = _epoch(expiry) if expiry else None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise ValueError("it printed no ExecCredential") from None
    if version != api_version:
        raise ValueError(f"its answer is not of the `apiVersion` {api_version}")
    if bool(certificate) != bool(key) or not (token or certificate):
        raise ValueError("its answer has neither a token nor a certificate with its key")
    return Credentials(token, f"{certificate}\n{key}" if certificate else None, expires_at)


def _epoch(rfc3339: str) -> float:
    # Python cannot read Go's nanoseconds.
    return datetime.strptime(re.sub(r"\.\d+", "", rfc3339), "%Y-%m-%dT%H:%M:%S%z").timestamp()
