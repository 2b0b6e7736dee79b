"""Reading a kubeconfig as kubectl does. The official package loads the files, their keys and static logins."""

from __future__ import annotations

import contextlib
import copy
import fcntl
import logging
import os
import re
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote

import yaml

from .._common.errors import CpuManagerError
from .client import Json
from .endpoint import invalid, missing_package
from .login_command import Credentials, run_login_command
from .oidc import EXPIRY_MARGIN, current_tokens, expiry_of

_LOGIN_FIELDS = ("token", "tokenFile", "username", "password", "exec", "auth-provider")
_CERTIFICATE_FIELDS = ("client-certificate", "client-certificate-data", "client-key", "client-key-data")
_IMPERSONATION_FIELDS = ("as", "as-uid", "as-groups", "as-user-extra")
_USER_FIELDS = (*_LOGIN_FIELDS, *_CERTIFICATE_FIELDS, *_IMPERSONATION_FIELDS, "extensions")
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TOLD_TO_LOGIN_COMMAND = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url", "disable-compression")


def read_kubeconfig(source: Any, chosen: Mapping[str, Any], environ: Mapping[str, str], scratch: str) -> Json:
    """Connection options from a dictionary, or from paths as KUBECONFIG lists them. Keys become files in `scratch`."""
    try:
        from kubernetes.config import kube_config
    except ImportError:
        raise missing_package("Reading a kubeconfig", "kubernetes") from None
    label = "The kubeconfig given as a dictionary" if isinstance(source, Mapping) else f"The kubeconfig {_path(source)}"
    try:
        with _one_at_a_time(source):
            config = _Kubeconfig(kube_config, source, label, chosen)
            found = config.options(environ, scratch)
        if "exec" in config.user and not (found["authorization"] or found["client_cert"]):
            cluster = _cluster_info(config.cluster, found["ca_cert"])
            found.update(_as_options(run_login_command(label, config.user["exec"], cluster, environ), scratch))
    except CpuManagerError:
        raise
    except Exception as error:  # The package lets anything through, and its messages quote whole entries.
        raise invalid(f"{label} cannot be used: {_safe_reason(error)}.", "Check it with `kubectl version`.") from None
    finally:
        kube_config._temp_files.clear()  # Its cache of files in `scratch`, which is about to go.
    if found["expires_at"] is not None:
        found["expires_at"] = max(found["expires_at"] - EXPIRY_MARGIN, time.time() + 10)
    return found


class _Kubeconfig:
    """The chosen context's cluster and user, without empty fields and with absolute paths."""

    def __init__(self, package: Any, source: Any, label: str, chosen: Mapping[str, Any]) -> None:
        self._package, self._label = package, label
        self._persist = chosen.get("persist_config")
        self._merger = None if isinstance(source, Mapping) else package.KubeConfigMerger(str(source))
        self._documents = self._merger.config_files if self._merger else {"": copy.deepcopy(dict(source))}
        if not self._documents:
            raise invalid(f"{label} does not exist on the controller.", "Correct the path.")
        context = self._context(chosen.get("context"))
        self.cluster = self._entry("cluster", context.get("cluster"))
        if self.cluster is None:
            raise invalid(f"{label} has no cluster {context.get('cluster')!r}, which its context names.", "Add it.")
        has_own_login = chosen.keys() & {"api_key", "username", "client_cert"}
        user = self._entry("user", context.get("user"))
        if user is None and context.get("user") and not has_own_login and "http:" not in self.cluster.get("server", ""):
            raise invalid(f"{label} has no user {context['user']!r}, which its context names.", "Add it, or log in.")
        self.user = user or {}
        # kubectl would pass over such a field, but it may be meant to limit our rights.
        if unknown := sorted(map(str, self.user.keys() - _USER_FIELDS)):
            raise invalid(
                f"{label} has a user with the field `{unknown[0][:30]}`, which is not supported.",
                f"Remove it, or correct it to one of {', '.join(_USER_FIELDS)}.",
            )
        if has_own_login:
            unused = _LOGIN_FIELDS if chosen.keys() & {"api_key", "username"} else ("exec",)
            self.user = {key: value for key, value in self.user.items() if key not in unused}

    def _context(self, name: str | None) -> Json:
        documents = self._documents.values()
        # Of several files kubectl takes the first current-context. The package takes the last.
        name = name or next(filter(None, (each.get("current-context") for each in documents)), None)
        context = self._entry("context", name)
        if context is None:
            known = ", ".join(str(entry["name"]) for each in documents for entry in each.get("contexts") or ())
            raise invalid(
                f"{self._label} has no context {name!r}." if name else f"{self._label} has no current context.",
                f"Set its current-context, or cpu_manager_context (the modules' `context`). It has: {known or 'none'}.",
            )
        return context

    def _entry(self, kind: str, name: str | None) -> Any:
        """From the first file that has it, or None."""
        for path, document in self._documents.items():
            entries = [entry for entry in document.get(f"{kind}s") or () if entry.get("name") == name]
            if len(entries) > 1 and not self._merger:
                raise invalid(f"{self._label} has the {kind} {name!r} twice.", "Remove one.")
            if entries and kind not in entries[0]:
                raise invalid(f"{self._label} has no key `{kind}` in the {kind} {name!r}.", "Check its indentation.")
            if entries:
                return _resolved(entries[0][kind] or {}, os.path.abspath(os.path.dirname(path)))
        return None

    def options(self, environ: Mapping[str, str], scratch: str) -> Json:
        """All but what a login command gives."""
        impersonation = self._impersonation()
        static = {key: value for key, value in self.user.items() if key != "exec"}
        if "tokenFile" in static and ("token" not in static or os.path.exists(static["tokenFile"])):
            static["token"] = Path(static["tokenFile"]).read_text().strip()  # The file is the one that gets renewed.
            if not static["token"]:
                raise invalid(f"{self._label} has a `tokenFile` that is empty.", "Put the token in it.")
        if len(basic := static.keys() & {"username", "password"}) == 1 and not self.user.keys() - basic:
            (given,), (missing,) = basic, {"username", "password"} - basic
            raise invalid(f"{self._label} has a `{given}` without `{missing}`.", "Add it.")
        provider = static.get("auth-provider", {}).get("name")
        if "auth-provider" in static and provider not in ("oidc", "gcp"):
            raise invalid(
                f"{self._label} logs in with the `auth-provider` {provider!r}, which is not supported.",
                "Change it to an `exec` login; for Azure, `kubelogin convert-kubeconfig` does that.",
            )
        oidc = static.pop("auth-provider") if provider == "oidc" else None
        found = {**self._load(static, environ, scratch), "impersonation": impersonation}
        if oidc:
            found.update(_as_options(self._oidc_login(oidc.get("config") or {}, environ), scratch))
        return found

    def _load(self, user: Json, environ: Mapping[str, str], scratch: str) -> Json:
        config = {
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "clusters": [{"name": "it", "cluster": self.cluster}],
            "users": [{"name": "it", "user": user}],
        }
        persister = self._merger.save_changes if self._merger and self._persist else None
        loader = self._package.KubeConfigLoader(config, "it", config_persister=persister, temp_file_path=scratch)
        loaded = SimpleNamespace(api_key={})
        with _login_environment(environ) if "auth-provider" in user else contextlib.nullcontext():
            loader.load_and_set(loaded)
        expiry = getattr(loader, "expiry", None)
        return {
            "host": getattr(loaded, "host", None),
            "authorization": next(iter(loaded.api_key.values()), None),
            "ca_cert": getattr(loaded, "ssl_ca_cert", None),
            "client_cert": getattr(loaded, "cert_file", None),
            "client_key": getattr(loaded, "key_file", None),
            "validate_certs": not self._switch("insecure-skip-tls-verify"),
            "compression": not self._switch("disable-compression"),
            "server_name": self.cluster.get("tls-server-name"),
            "proxy": self.cluster.get("proxy-url"),
            "expires_at": expiry.timestamp() if isinstance(expiry, datetime) else None,
        }

    def _switch(self, name: str) -> bool:
        value = str(self.cluster.get(name, False)).lower()  # A template may have made text of it.
        if value not in ("true", "false"):
            raise invalid(f"{self._label} has a `{name}` that is not a boolean.", "Write true or false.")
        return value == "true"

    def _oidc_login(self, config: Json, environ: Mapping[str, str]) -> Credentials:
        tokens = current_tokens(self._label, config, environ)
        # The issuer may have ended the old refresh token, and with it the login of every later task and of kubectl.
        rotated = tokens.get("refresh-token") != (config.get("refresh-token") or None)
        config.update(tokens)
        if self._merger and (self._persist or (rotated and self._persist is None)):
            with contextlib.nullcontext() if self._persist else contextlib.suppress(OSError):
                self._merger.save_changes()
        return Credentials(tokens["id-token"], expires_at=expiry_of(tokens["id-token"]))

    def _impersonation(self) -> tuple[tuple[str, str], ...]:
        user, uid, groups, extra = (self.user.get(name) for name in _IMPERSONATION_FIELDS)
        if user is None and (given := [name for name in _IMPERSONATION_FIELDS if name in self.user]):
            raise invalid(f"{self._label} has `{given[0]}` without `as`.", "Name the user to impersonate in `as`.")
        if not isinstance(extra or {}, dict):
            raise invalid(f"{self._label} has an `as-user-extra` that is not a map.", "Give a list for each key.")
        wanted = [
            ("as", "Impersonate-User", [] if user is None else [user]),
            ("as-uid", "Impersonate-Uid", [] if uid is None else [uid]),
            ("as-groups", "Impersonate-Group", groups or []),
            *(
                ("as-user-extra", f"Impersonate-Extra-{quote(key, safe='')}", each)
                for key, each in (extra or {}).items()
            ),
        ]
        for name, __, values in wanted:
            if not isinstance(values, list) or not all(isinstance(each, str) and each.isprintable() for each in values):
                raise invalid(
                    f"{self._label} has an `{name}` that cannot be sent.",
                    "`as` and `as-uid` are one line of text; `as-groups` and each extra are a list of such.",
                )
        # The server reads UTF-8, and Python writes headers as Latin-1.
        return tuple((header, each.encode().decode("latin-1")) for __, header, values in wanted for each in values)


def _resolved(entry: Json, directory: str) -> Json:
    resolved = {key: value for key, value in entry.items() if value not in (None, "", [], {})}
    for key in resolved.keys() & _PATH_FIELDS:
        resolved[key] = os.path.join(directory, resolved[key])
    if "exec" in resolved:  # It runs there, which also resolves a relative command.
        resolved["exec"] = {**resolved["exec"], "directory": directory}
    return resolved


def _cluster_info(cluster: Json, ca_file: str | None) -> Json:
    """What `provideClusterInfo` tells a login command."""
    info = {key: cluster[key] for key in _TOLD_TO_LOGIN_COMMAND if key in cluster}
    if ca_file:
        info["certificate-authority-data"] = b64encode(Path(ca_file).read_bytes()).decode()
    for extension in cluster.get("extensions", ()):
        if extension.get("name") == "client.authentication.k8s.io/exec":
            info["config"] = extension.get("extension")
    return info


def _as_options(credentials: Credentials, scratch: str) -> Json:
    options = {
        "authorization": credentials.token and f"Bearer {credentials.token}",
        "expires_at": credentials.expires_at,
    }
    if not credentials.certificate:
        return options
    path = Path(scratch, "login.pem")
    path.write_text(credentials.certificate)
    return {**options, "client_cert": str(path), "client_key": None}


def _path(source: Any) -> str:
    if not isinstance(source, str | os.PathLike) or re.search(r"\n|^\s*\{|: ", str(source)):
        raise invalid(
            "cpu_manager_kubeconfig (the modules' `kubeconfig`) is neither a path nor a dictionary.",
            "Pass a file's content through `from_yaml`.",
        )
    return str(source)


@contextlib.contextmanager
def _one_at_a_time(source: Any) -> Iterator[None]:
    """Ansible's forks must not spend one refresh token twice, nor read a file that another is saving."""
    paths = [] if isinstance(source, Mapping) else map(os.path.expanduser, str(source).split(os.pathsep))
    first = next(filter(os.path.isfile, paths), None)
    with contextlib.ExitStack() as stack:
        if first:
            with contextlib.suppress(OSError):  # NFS locks no file that is open only for reading.
                fcntl.flock(stack.enter_context(open(first)), fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def _login_environment(environ: Mapping[str, str]) -> Iterator[None]:
    """The `gcp` provider's command gets the task's environment. The package would log whatever a failed one printed."""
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
