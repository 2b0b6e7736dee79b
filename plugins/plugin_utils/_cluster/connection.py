"""From options and environment to a client."""

from __future__ import annotations

import contextlib
import os
import re
import ssl
import tempfile
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .client import ApiClient
from .endpoint import BAD_CONNECTION, Endpoint, basic_authorization, invalid
from .kubeconfig import read_kubeconfig
from .proxies import is_url, proxy_for, proxy_tls

__all__ = ["BAD_CONNECTION", "CONNECTION_SPEC", "connect", "preload"]

NO_CLUSTER = Code("api_not_configured", "error", "Nothing says which cluster to talk to.")

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

CONNECTION_SPEC: dict[str, dict[str, Any]] = {
    "kubeconfig": {"type": "raw", "no_log": True},
    "context": {"type": "str"},
    "host": {"type": "str"},
    "api_key": {"type": "str", "no_log": True},
    "username": {"type": "str"},
    "password": {"type": "str", "no_log": True},
    "ca_cert": {"type": "path", "aliases": ["ssl_ca_cert"]},
    "client_cert": {"type": "path", "aliases": ["cert_file"]},
    "client_key": {"type": "path", "aliases": ["key_file"], "no_log": False},
    "validate_certs": {"type": "bool", "aliases": ["verify_ssl"]},
    "proxy": {"type": "str"},
    "no_proxy": {"type": "str"},
    "persist_config": {"type": "bool"},
}
_CLUSTER_IDENTITY = ("host", "api_key", "username", "password", "ca_cert", "client_cert", "client_key")
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def preload() -> None:
    """Import the libraries now, so that processes forked later have them. `connect` reports their absence."""
    with contextlib.suppress(ImportError):
        import_module(".transport", __package__)
        import_module("kubernetes.config")


def connect(options: Mapping[str, Any], environ: Mapping[str, str]) -> ApiClient:
    """Sends nothing yet. Keys of `options` outside CONNECTION_SPEC are ignored."""
    # A login that can be pickled, for the process that watches a large cluster.
    return ApiClient(partial(endpoint_for, chosen_options(options, environ), dict(environ)))


def chosen_options(options: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, Any]:
    chosen = {name: options[name] for name in CONNECTION_SPEC if options.get(name) not in (None, "")}
    # A kubeconfig given as an option names the cluster. Leftover variables must not redirect it to another.
    settled = {*chosen, *(_CLUSTER_IDENTITY if "kubeconfig" in chosen else ())}
    for name, spec in CONNECTION_SPEC.items():
        variables = [f"K8S_AUTH_{spelling.upper()}" for spelling in (name, *spec.get("aliases", ()))]
        variable = next((variable for variable in variables if environ.get(variable)), None)
        if name in settled or variable is None:
            continue
        value: Any = environ[variable]
        if spec["type"] == "bool":
            value = _BOOLEANS.get(value.strip().lower())
            if value is None:
                raise invalid(f"{variable} is {environ[variable]!r}.", "Set it to true or false.")
        chosen[name] = value
    return chosen


def endpoint_for(chosen: Mapping[str, Any], environ: Mapping[str, str]) -> Endpoint:
    # The package writes inline keys to files, and Ansible's workers exit without running its clean-up.
    with tempfile.TemporaryDirectory(prefix="cpu-manager-") as scratch:
        found = {**_base_options(chosen, environ, scratch), **chosen}
        url = _server_url(found["host"])
        tls = _tls_context(found) if url.startswith("https:") else None
        proxy = proxy_for(url, found, environ)
        cluster_ca = found.get("ca_cert") if tls and tls.check_hostname else None
        return Endpoint(
            url=url,
            tls=tls,
            authorization=_authorization(found),
            proxy=proxy,
            proxy_tls=proxy_tls(proxy, cluster_ca and os.path.expanduser(cluster_ca)),
            server_name=found.get("server_name"),
            expires_at=found.get("expires_at"),
            impersonation=found.get("impersonation", ()),
            compression=found.get("compression", True),
        )


def _base_options(chosen: Mapping[str, Any], environ: Mapping[str, str], scratch: str) -> dict[str, Any]:
    """What the chosen options are laid over."""
    source = chosen.get("kubeconfig")
    if source is None:
        if "host" in chosen and chosen.keys() & {"api_key", "client_cert", "username"}:
            return {}
        default = os.path.join(environ.get("HOME") or os.path.expanduser("~"), ".kube", "config")
        source = environ.get("KUBECONFIG") or (default if os.path.exists(default) else None)
    if source is not None:
        return read_kubeconfig(source, chosen, environ, scratch)
    if "context" in chosen:
        raise invalid(
            f"The context {chosen['context']!r} is named, but no kubeconfig.",
            "Set cpu_manager_kubeconfig (the modules' `kubeconfig`).",
        )
    if "host" in chosen:
        return {}
    if environ.get("KUBERNETES_SERVICE_HOST") and environ.get("KUBERNETES_SERVICE_PORT"):
        return _from_service_account(environ["KUBERNETES_SERVICE_HOST"], environ["KUBERNETES_SERVICE_PORT"])
    raise CpuManagerError(
        "No cluster is configured: there is no kubeconfig or host option, K8S_AUTH_* variable, KUBECONFIG or "
        "~/.kube/config on the controller.",
        "Set cpu_manager_kubeconfig (the modules' `kubeconfig`), or export KUBECONFIG.",
        NO_CLUSTER,
    )


def _from_service_account(host: str, port: str) -> dict[str, Any]:
    try:
        token = (SERVICE_ACCOUNT / "token").read_text().strip()
    except OSError:
        raise CpuManagerError(
            "No cluster is configured, and the pod that runs this has no service account token.",
            "Set cpu_manager_kubeconfig (the modules' `kubeconfig`) or, in AWX, attach a Kubernetes credential.",
            NO_CLUSTER,
        ) from None
    return {
        "host": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "authorization": f"Bearer {token}",
        "ca_cert": str(SERVICE_ACCOUNT / "ca.crt"),
    }


def _server_url(host: str | None) -> str:
    url = (host or "").strip().rstrip("/")
    url = url if "://" in url else f"https://{url}"
    if not is_url(url, ("http", "https")):
        raise invalid(
            "The API server's address is missing or not a URL.",
            "Write it as https://NAME:6443, in the kubeconfig or in cpu_manager_api_server (the modules' `host`).",
        )
    return url


def _authorization(found: Mapping[str, Any]) -> str | None:
    header = found.get("authorization")
    if "api_key" in found:
        header = "Bearer " + re.sub(r"(?i)^bearer\s+", "", str(found["api_key"]).strip())
    elif "username" in found:
        header = basic_authorization(found["username"], found.get("password", ""))
    if header and not re.fullmatch(r"\w+ [!-~]+", header.strip()):
        raise invalid("The API token is empty or has spaces, line breaks or non-ASCII text in it.", "Copy it again.")
    return header.strip() if header else None


def _tls_context(found: Mapping[str, Any]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    authority, certificate, key = (
        os.path.expanduser(found[name]) if found.get(name) else None
        for name in ("ca_cert", "client_cert", "client_key")
    )
    reading = f"CA certificate {authority}"
    try:
        if found.get("validate_certs") is False:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        elif authority:
            context.load_verify_locations(authority)
        else:
            context.load_default_certs()
        reading = f"client certificate {certificate} or its key"
        if certificate:
            context.load_cert_chain(certificate, key, password="")  # OpenSSL would prompt without a password.
    except OSError as error:
        if "-----" in reading:
            raise invalid("A certificate option holds PEM text.", "Give the path of a file instead.") from None
        reason = "it is not unencrypted, matching PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise invalid(
            f"The {reading} cannot be loaded: {reason}.", "Correct the file, or the setting that names it."
        ) from None
    return context
