"""The formats by their public names, and which of them a file evidently has."""

from __future__ import annotations

import re
from types import ModuleType

from .._common.errors import CpuManagerError
from .._formats import env_file, kubelet_config, systemd_unit
from .._formats.documents import load_document
from .._formats.text import split_bom
from .k3s import k3s_config
from .openshift3 import node_config as openshift3_node_config
from .rke1 import rke_cluster

FORMATS: dict[str, ModuleType] = {
    "kubelet_config": kubelet_config,
    "env_file": env_file,
    "systemd_unit": systemd_unit,
    "k3s_config": k3s_config,
    "rke_cluster": rke_cluster,
    "openshift3_node_config": openshift3_node_config,
}
HAVE_VARIABLES = ("env_file", "systemd_unit")

_FORMAT_OF_KIND = {"KubeletConfiguration": "kubelet_config", "NodeConfig": "openshift3_node_config"}
_FORMAT_OF_KEY = {
    k3s_config.REPLACES: "k3s_config",
    k3s_config.APPENDS: "k3s_config",
    rke_cluster.RANCHER_KEY: "rke_cluster",
    openshift3_node_config.SECTION: "openshift3_node_config",
}
_FORMAT_OF_PATH = {
    r"\.service(\.d/[^/]+\.conf)?$": "systemd_unit",
    r"/rancher/(k3s|rke2)/config\.yaml(\.d/[^/]+)?$": "k3s_config",
    r"/etc/(default|sysconfig)/[^/]+$|\.env$": "env_file",
}
_YAML_KEY = re.compile(r"""\s*(\{|---|//|```|["']?[\w+-]+["']?\s*:(\s|$))""")


def choose_format(text: str, path: str, asked: str) -> str:
    """`asked` is a name or "auto". A name that the content contradicts is refused: the edit would ruin the file."""
    lines = [line for line in split_bom(text)[1].splitlines() if line.strip() and line.strip()[0] not in "#;"]
    is_document = bool(lines and _YAML_KEY.match(lines[0]))
    evident = _format_of_document(text, path) if is_document else _format_of_lines(lines)
    if asked == "auto":
        by_path = (name for pattern, name in _FORMAT_OF_PATH.items() if re.search(pattern, path))
        asked = evident or next(by_path, "")
    if not asked:
        raise CpuManagerError(f"The format of {path} is not evident.", f"Set `format` to one of {', '.join(FORMATS)}.")
    if evident not in (None, asked) or (is_document and asked in HAVE_VARIABLES):
        raise CpuManagerError(
            f"{path} does not have the format {asked}: it looks like {evident or 'YAML or JSON'}.",
            "Correct `format` or `path`.",
        )
    return asked


def _format_of_document(text: str, path: str) -> str | None:
    document = load_document(text, path)
    if not isinstance(document, dict):
        return None
    if "kind" in document and str(document["kind"]) in _FORMAT_OF_KIND:
        return _FORMAT_OF_KIND[document["kind"]]
    if isinstance(document.get("nodes"), list) and "kind" not in document:
        return "rke_cluster"
    return next((name for key, name in _FORMAT_OF_KEY.items() if key in document), None)


def _format_of_lines(lines: list[str]) -> str | None:
    if any(line.strip() in ("[Unit]", "[Service]") for line in lines):
        return "systemd_unit"
    return "env_file" if lines and re.match(r"\s*[A-Z][A-Z0-9_]*\s*=", lines[0]) else None
