"""This package's source, for a node and for the processes there that must outlive a connection."""

from __future__ import absolute_import, division, print_function

import os
import sys

from .files import list_directory, read_bytes


def sources():
    # type: () -> dict[str, bytes]
    """By file name."""
    package = sys.modules[__name__.rpartition(".")[0]]
    if hasattr(package, "SOURCES"):  # it was loaded from memory
        return package.SOURCES
    directory = os.path.dirname(__file__)
    names = [name for name in list_directory(directory) if name.endswith(".py")]
    return {name: read_bytes(os.path.join(directory, name)) or b"" for name in names}


def as_program(main):
    # type: (bytes) -> dict[str, bytes]
    """The files of a directory that Python can run. `main` finds this package as `node`."""
    files = {"node/" + name: source for name, source in sources().items()}
    files["__main__.py"] = main
    return files
