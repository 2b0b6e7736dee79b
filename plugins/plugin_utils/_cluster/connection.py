"""From options and environment to a client. The official package reads kubeconfigs and runs their login plugins."""

from __future__ import annotations

import contextlib
import copy
import ipaddress
import logging
import os
import re
import ssl
import tempfile
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import urlsplit

import yaml

from .._common.errors import CpuManagerError
from .._common.findings import Code
from .client import ApiClient
from .transport import Endpoint, basic_authorization

NO_CLUSTER = Code("api_not_configured", "error", "Nothing says which cluster to talk to.")
BAD_CONNECTION = Code("api_configuration_invalid", "error", "A kubeconfig, credential or address cannot be used.")
NO_LIBRARY = Code("kubernetes_package_missing", "error", "The controller lacks the Python package `kubernetes`.")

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
    """Import the official package now, so that processes forked later have it. `connect` reports its absence."""
    with contextlib.suppress(CpuManagerError):
        _kube_config_module()


def connect(options: Mapping[str, Any], environ: Mapping[str, str]) -> ApiClient:
    """Sends nothing yet. Keys of `options` outside CONNECTION_SPEC are ignored."""
    chosen = chosen_options(options, environ)
    return ApiClient(lambda: endpoint_for(chosen, environ))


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
                raise _invalid(f"{variable} is {environ[variable]!r}.", "Set it to true or false.")
        chosen[name] = value
    return chosen


def endpoint_for(chosen: Mapping[str, Any], environ: Mapping[str, str]) -> Endpoint:
    # The package writes inline keys to files, and Ansible's workers exit without running its clean-up.
    with tempfile.TemporaryDirectory(prefix="cpu-manager-") as scratch:
        found = {**_base_options(chosen, environ, scratch), **chosen}
        url = _server_url(found["host"])
        return Endpoint(
            url=url,
            tls=_tls_context(found) if url.startswith("https:") else None,
            authorization=_authorization(found),
            proxy=proxy_for(url, found, environ),
            server_name=found.get("server_name"),
            expires_at=found.get("expires_at"),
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
        return _from_kubeconfig(source, chosen, environ, scratch)
    if "context" in chosen:
        raise _invalid(f"The context {chosen['context']!r} is named, but no kubeconfig.", "Set `kubeconfig`.")
    if "host" in chosen:
        return {}
    if environ.get("KUBERNETES_SERVICE_HOST") and environ.get("KUBERNETES_SERVICE_PORT"):
        return _from_service_account(environ["KUBERNETES_SERVICE_HOST"], environ["KUBERNETES_SERVICE_PORT"])
    raise CpuManagerError(
        "No cluster is configured: there is no kubeconfig or host option, K8S_AUTH_* variable, KUBECONFIG or "
        "~/.kube/config on the controller.",
        "Set `kubeconfig` (`cpu_manager_kubeconfig` for the playbooks), or export KUBECONFIG.",
        NO_CLUSTER,
    )


def _from_service_account(host: str, port: str) -> dict[str, Any]:
    try:
        token = (SERVICE_ACCOUNT / "token").read_text().strip()
    except OSError:
        raise CpuManagerError(
            "No cluster is configured, and the pod that runs this has no service account token.",
            "Give a kubeconfig or, in AWX, attach a Kubernetes credential to the job template.",
            NO_CLUSTER,
        ) from None
    return {
        "host": f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        "authorization": f"Bearer {token}",
        "ca_cert": str(SERVICE_ACCOUNT / "ca.crt"),
    }


def _kube_config_module() -> Any:
    try:
        from kubernetes.config import kube_config
    except ImportError:
        raise CpuManagerError(
            "Reading a kubeconfig needs the Python package `kubernetes` on the controller.",
            "Install it for the Python that runs Ansible: pip install 'kubernetes>=31'.",
            NO_LIBRARY,
        ) from None
    return kube_config


def _from_kubeconfig(
    source: Any, chosen: Mapping[str, Any], environ: Mapping[str, str], scratch: str
) -> dict[str, Any]:
    package = _kube_config_module()
    label = "The kubeconfig given as a dictionary" if isinstance(source, Mapping) else f"The kubeconfig {_path(source)}"
    loaded = SimpleNamespace(api_key={})
    try:
        loader, user = _loader(package, source, label, chosen, scratch)
        with _login_environment(environ):
            loader.load_and_set(loaded)
    except CpuManagerError:
        raise
    except Exception as error:  # The package lets anything through, and its messages quote whole entries.
        raise _invalid(f"{label} cannot be used: {_safe_reason(error)}.", "Check it with `kubectl version`.") from None
    finally:
        package._temp_files.clear()  # Its cache of files in `scratch`, which is about to go.
    expiry = getattr(loader, "expiry", None)
    found = {
        "host": getattr(loaded, "host", None),
        "authorization": next(iter(loaded.api_key.values()), None),
        "ca_cert": getattr(loaded, "ssl_ca_cert", None),
        "client_cert": getattr(loaded, "cert_file", None),
        "client_key": getattr(loaded, "key_file", None),
        "validate_certs": getattr(loaded, "verify_ssl", True),
        "server_name": loader._cluster.safe_get("tls-server-name"),
        "proxy": loader._cluster.safe_get("proxy-url"),
        "expires_at": max(expiry.timestamp() - 30, time.time() + 10) if isinstance(expiry, datetime) else None,
    }
    if "exec" in user and not (found["authorization"] or found["client_cert"] or "api_key" in chosen):
        raise _invalid(
            f"{label} logs in with the command {user['exec'].get('command')!r}, which gave no credentials.",
            "Check that the controller has it and that you are logged in: `kubectl version` shows its error.",
        )
    return found


def _path(source: Any) -> str:
    if not isinstance(source, str | os.PathLike) or re.search(r"\n|^\s*\{|: ", str(source)):
        raise _invalid("`kubeconfig` is neither a path nor a dictionary.", "Pass a file's content through `from_yaml`.")
    return str(source)


def _loader(package: Any, source: Any, label: str, chosen: Mapping[str, Any], scratch: str) -> tuple[Any, Any]:
    """The package's loader for the chosen context, and that context's user entry."""
    persister = None
    if isinstance(source, Mapping):
        config = copy.deepcopy(dict(source))
        documents = [config]
    else:
        merger = package.KubeConfigMerger(str(source))
        if merger.config is None:
            raise _invalid(f"{label} does not exist on the controller.", "Correct the path.")
        config, documents = merger.config, list(merger.config_files.values())
        persister = merger.save_changes if chosen.get("persist_config") else None
    # Of several files kubectl takes the first current-context. The package takes the last.
    context = chosen.get("context") or next(filter(None, (each.get("current-context") for each in documents)), None)
    known = [entry["name"] for document in documents for entry in document.get("contexts") or ()]
    if context not in known:
        problem = f"has no context {context!r}" if context else "has no current context"
        raise _invalid(f"{label} {problem}.", f"Set `context` to one that it has: {', '.join(known) or 'none'}.")
    loader = package.KubeConfigLoader(
        config, active_context=context, config_base_path=None, config_persister=persister, temp_file_path=scratch
    )
    return loader, loader._user.value if loader._user else {}


@contextlib.contextmanager
def _login_environment(environ: Mapping[str, str]) -> Iterator[None]:
    """A login plugin gets the task's environment. The package would log whatever a failed one printed."""
    saved, log_level = dict(os.environ), logging.root.manager.disable
    os.environ.update(environ)
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(log_level)
        for name in environ.keys() - saved.keys():
            del os.environ[name]
        os.environ.update(saved)


def _safe_reason(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"it is not valid YAML at line {error.problem_mark.line + 1}"
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}"
    harmless = re.search(
        r"File does not exist: .*|Expected key [\w-]+|Expected object with name \S+|file is empty", str(error)
    )
    return harmless.group() if harmless else "it does not have the structure of a kubeconfig"


def _server_url(host: str | None) -> str:
    url = (host or "").strip().rstrip("/")
    url = url if "://" in url else f"https://{url}"
    if not _is_url(url, ("http", "https")):
        raise _invalid("The API server's address is missing or not a URL.", "Write it as https://NAME:6443.")
    return url


def _is_url(url: str, schemes: tuple[str, ...]) -> bool:
    try:
        parts = urlsplit(url)
        host = (parts.hostname or "").encode("idna")
        return parts.scheme in schemes and bool(host) and parts.port != 0 and not re.search(r"[^!-~]", url)
    except ValueError:
        return False


def _authorization(found: Mapping[str, Any]) -> str | None:
    header = found.get("authorization")
    if "api_key" in found:
        header = "Bearer " + re.sub(r"(?i)^bearer\s+", "", str(found["api_key"]).strip())
    elif "username" in found:
        header = basic_authorization(found["username"], found.get("password", ""))
    if header and not re.fullmatch(r"\w+ [!-~]+", header.strip()):
        raise _invalid("The API token is empty or has spaces, line breaks or non-ASCII text in it.", "Copy it again.")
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
            raise _invalid("A certificate option holds PEM text.", "Give the path of a file instead.") from None
        reason = "it is not unencrypted, matching PEM" if isinstance(error, ssl.SSLError) else error.strerror
        raise _invalid(f"The {reading} cannot be loaded: {reason}.", "Correct the option or the kubeconfig.") from None
    return context


def proxy_for(url: str, found: Mapping[str, Any], environ: Mapping[str, str]) -> str | None:
    parts = urlsplit(url)
    proxy, exceptions = found.get("proxy"), found.get("no_proxy", "")
    if not proxy:
        proxy = environ.get(f"{parts.scheme.upper()}_PROXY") or environ.get(f"{parts.scheme}_proxy")
        exceptions += f",localhost,127.0.0.0/8,::1,{environ.get('NO_PROXY') or environ.get('no_proxy') or ''}"
    if not proxy or any(_covers(entry.strip(), parts.hostname or "", parts.port) for entry in exceptions.split(",")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    if not _is_url(proxy, ("http",)):
        raise _invalid(
            "The proxy for the API server is not an http:// URL.",
            "Use an HTTP proxy that allows CONNECT, or list the server in `no_proxy`.",
        )
    return proxy


def _covers(entry: str, host: str, port: int | None) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        domain = entry.lower().removesuffix(f":{port}").lstrip("*.")
        return entry == "*" or (bool(domain) and (host == domain or host.endswith(f".{domain}")))


def _invalid(message: str, remedy: str) -> CpuManagerError:
    return CpuManagerError(message, remedy, BAD_CONNECTION)
