#!/usr/bin/python
# Copyright (c) The nodeops.cpu_manager maintainers
# GNU General Public License v3.0+ (see COPYING or https://www.gnu.org/licenses/gpl-3.0.txt)
# SPDX-License-Identifier: GPL-3.0-or-later
# A JSONARGS module: the node code needs nothing of Ansible's, and loading that would take longer than a snapshot.

DOCUMENTATION = r"""
module: _node
short_description: Run the collection's code on a node (private)
description:
  - Private to this collection's action plugins. It can change in any release.
version_added: 0.1.0
author: nodeops.cpu_manager maintainers (!UNKNOWN)
options:
  parcel:
    description: The code, then the name of its handler with the request, each as compressed JSON in base64.
    type: str
    required: true
"""

EXAMPLES = r"""
# Not for use in playbooks.
"""

RETURN = r"""
answer:
  description: The result, as JSON.
  type: str
  returned: success
"""

import sys

# Python puts the working directory, or this file's, first. Root must not import from a login's directories.
if not getattr(sys.flags, "safe_path", False) and not getattr(sys.flags, "isolated", False):
    del sys.path[0]

import binascii
import json
import types
import zlib

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""
PACKAGE = "nodeops_node"


class Importer(object):
    """From memory, so that a full disk does not keep us out. Python 2 uses the first two methods."""

    def __init__(self, sources):
        # type: (dict[str, bytes]) -> None
        self.sources = {"%s.%s" % (PACKAGE, name[: -len(".py")]): source for name, source in sources.items()}

    def find_module(self, name, path=None):
        # type: (str, Any) -> Any
        return self if name in self.sources else None

    def load_module(self, name):
        # type: (str) -> Any
        self.exec_module(sys.modules.setdefault(name, types.ModuleType(name)))
        return sys.modules[name]

    def find_spec(self, name, path=None, target=None):
        # type: (str, Any, Any) -> Any
        if name not in self.sources:
            return None
        from importlib.machinery import ModuleSpec

        return ModuleSpec(name, self.find_module(name))

    def create_module(self, spec):
        # type: (Any) -> None
        return None

    def exec_module(self, module):
        # type: (Any) -> None
        exec(compile(self.sources[module.__name__], module.__name__, "exec"), module.__dict__)


def load(name):
    # type: (str) -> Any
    return __import__("%s.%s" % (PACKAGE, name), fromlist=["handle"])


def unpacked(text):
    # type: (str) -> Any
    return json.loads(zlib.decompress(binascii.a2b_base64(text)).decode("ascii"))


def main():
    # type: () -> None
    code, parcel = (unpacked(part) for part in json.loads(ARGUMENTS)["parcel"].split())
    sources = {name: text.encode("utf-8") for name, text in code.items()}
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__dict__.update(__path__=[], SOURCES=sources)
    sys.meta_path.insert(0, Importer(sources))

    errors = load("errors")
    try:
        result = {"answer": json.dumps(load(parcel["handler"]).handle(parcel["request"]))}  # type: dict[str, Any]
    except (errors.NodeError, IOError, OSError) as error:
        failure = error if isinstance(error, errors.NodeError) else errors.from_os_error(error)
        result = {"failed": True, "msg": failure.message, "remedy": failure.remedy}
    sys.stdout.write("\n%s\n" % json.dumps(result))


if __name__ == "__main__":
    main()
