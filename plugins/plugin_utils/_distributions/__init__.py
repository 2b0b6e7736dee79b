"""One package for each distribution. It is found by itself.

Its `__init__` lists its `FLAVORS`, and any `PLATFORMS` and `FILE_FORMATS`.
"""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache
from pathlib import Path
from types import ModuleType

from .._fleet.platform import Platform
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


def all_platforms() -> dict[str, type[Platform]]:
    return {each.name: each for package in _packages() for each in getattr(package, "PLATFORMS", ())}
