"""Settings of the machine, one file each. A file names its `HostSetting` as `SETTING`, and is found by itself."""

from __future__ import annotations

import importlib
import pkgutil
from functools import cache
from pathlib import Path

from .._node.host_setting import HostSetting


@cache
def all_host_settings() -> tuple[HostSetting, ...]:
    """In the order of their files' names. A file whose name starts with `_` holds what settings share."""
    names = sorted(each.name for each in pkgutil.iter_modules([str(Path(__file__).parent)]))
    return tuple(importlib.import_module(f"{__name__}.{name}").SETTING for name in names if not name.startswith("_"))
