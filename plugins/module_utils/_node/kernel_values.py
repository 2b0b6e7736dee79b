"""Files of /sys and /proc that hold one value, which the controller names."""

from __future__ import absolute_import, division, print_function

from .errors import from_os_error
from .files import native, read_kernel_value

MYPY = False
if MYPY:
    from typing import Any


def read_all(paths):
    # type: (list[str]) -> dict[str, str]
    return {path: read_kernel_value(native(path)) for path in paths}


class KernelValueSwitch(object):
    def __init__(self, spec):
        # type: (dict[str, Any]) -> None
        self.spec = spec

    def check(self):
        # type: () -> None
        pass

    def apply(self):
        # type: () -> None
        self._write(self.spec["after"])

    def revert(self):
        # type: () -> None
        self._write(self.spec["before"])

    def finish(self):
        # type: () -> None
        """Nothing is left over."""

    def _write(self, value):
        # type: (str) -> None
        path = native(self.spec["path"])
        try:
            with open(path, "w") as control:
                control.write(value)
        except (IOError, OSError) as error:
            raise from_os_error(error, path)
