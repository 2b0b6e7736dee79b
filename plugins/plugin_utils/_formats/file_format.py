"""A kind of file that `kubelet_args_file` can edit."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._kubelet.settings import Settings


@dataclass(frozen=True)
class FileFormat:
    name: str  # public: a value of the option `format`
    read_settings: Callable[..., Settings]  # (text, path)
    patch_text: Callable[..., str]  # (text, path, patch)
    has_variables: bool = False  # both functions then also take `variable`
    # How `format: auto` tells it: by a document's `kind`, else by its content, else by the file's path.
    kind: str | None = None
    recognises: Callable[[Mapping[str, Any]], bool] | None = None
    path_pattern: str | None = None
