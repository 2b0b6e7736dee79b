"""The formats by their public names, and which of them a file evidently has."""

from __future__ import annotations

import re

from .._common.errors import CpuManagerError
from .._formats import env_file, kubelet_config, systemd_unit
from .._formats.documents import load_document
from .._formats.file_format import FileFormat
from .._formats.text import split_bom
from . import own_file_formats

_GENERAL = (
    FileFormat("kubelet_config", kubelet_config.read_settings, kubelet_config.patch_text, kind="KubeletConfiguration"),
    FileFormat(
        "env_file",
        env_file.read_settings,
        env_file.patch_text,
        has_variables=True,
        path_pattern=r"/etc/(default|sysconfig)/[^/]+(?<!\.service)$|\.env$",
    ),
    FileFormat(
        "systemd_unit",
        systemd_unit.read_settings,
        systemd_unit.patch_text,
        has_variables=True,
        path_pattern=r"\.service(\.d/[^/]+\.conf)?$",
    ),
)
FORMATS = {each.name: each for each in (*_GENERAL, *own_file_formats())}

_YAML_KEY = re.compile(r"""\s*(\{|---|//|```|["']?[\w+-]+["']?\s*:(\s|$))""")


def choose_format(text: str, path: str, asked: str) -> str:
    """`asked` is a name or "auto". A name that the content contradicts is refused: the edit would ruin the file."""
    lines = [line for line in split_bom(text)[1].splitlines() if line.strip() and line.strip()[0] not in "#;"]
    is_document = bool(lines and _YAML_KEY.match(lines[0]))
    evident = _format_of_document(text, path) if is_document else _format_of_lines(lines)
    if asked == "auto":
        by_path = (each.name for each in FORMATS.values() if each.path_pattern and re.search(each.path_pattern, path))
        asked = evident or next(by_path, "")
    if not asked:
        raise CpuManagerError(f"The format of {path} is not evident.", f"Set `format` to one of {', '.join(FORMATS)}.")
    if evident not in (None, asked) or (is_document and FORMATS[asked].has_variables):
        raise CpuManagerError(
            f"{path} does not have the format {asked}: it looks like {evident or 'YAML or JSON'}.",
            "Correct `format` or `path`.",
        )
    return asked


def _format_of_document(text: str, path: str) -> str | None:
    document = load_document(text, path)
    if not isinstance(document, dict):
        return None
    by_kind = [each.name for each in FORMATS.values() if each.kind and each.kind == document.get("kind")]
    by_content = [each.name for each in FORMATS.values() if each.recognises and each.recognises(document)]
    return next(iter(by_kind + by_content), None)


def _format_of_lines(lines: list[str]) -> str | None:
    if any(line.strip() in ("[Unit]", "[Service]") for line in lines):
        return "systemd_unit"
    return "env_file" if lines and re.match(r"\s*[A-Z][A-Z0-9_]*\s*=", lines[0]) else None
