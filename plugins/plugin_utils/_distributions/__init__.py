"""One package for each distribution. It lists its `FLAVORS` and any `FILE_FORMATS`, and is found by itself."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from types import ModuleType

from .._formats.file_format import FileFormat
from .._node.flavor import Flavor


@cache
def _packages() -> tuple[ModuleType, ...]:
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    return tuple(importlib.import_module(f"{__name__}.{each.name}") for each in found if each.ispkg)


@cache
def all_flavors() -> tuple[type[Flavor], ...]:
    """In the order of detection."""
    flavors = [flavor for package in _packages() for flavor in package.FLAVORS]
    return tuple(sorted(flavors, key=lambda flavor: (flavor.rank, flavor.name)))


def own_file_formats() -> tuple[FileFormat, ...]:
    return tuple(each for package in _packages() for each in getattr(package, "FILE_FORMATS", ()))
