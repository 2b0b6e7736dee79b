"""The kubelet's own lines in the log of RKE1's container.

At every start, RKE's entrypoint traces itself, several lines for each mount of the node. With private registries it
also prints their passwords: encoded in that trace, and in the clear on standard output.
"""

from __future__ import absolute_import, division, print_function

import re

from . import docker
from .systemd import LOG_LINES

MYPY = False
if MYPY:
    from typing import Any

# The second is read only if the trace fills the first. It spans a start with several thousand mounts.
_TAILS = (2 * LOG_LINES, 40000)
_ENTRYPOINTS_OWN = re.compile(r'\+|umount: |.*"auths"')
_CREDENTIALS = "RKE_KUBELET_DOCKER_CONFIG="
_PIECE = 16
_BASE64 = re.compile(r"[A-Za-z0-9+/=]{%d,}" % _PIECE)


def read(container, since):
    # type: (dict[str, Any], float | None) -> str
    environment = container["Config"].get("Env") or ()
    secret = "".join(entry[len(_CREDENTIALS) :] for entry in environment if entry.startswith(_CREDENTIALS))
    for tail in _TAILS:
        lines = docker.standard_error(container, tail, since).splitlines(True)
        own = _without_secret([line for line in lines if not _ENTRYPOINTS_OWN.match(line)], secret)
        # Docker counts the lines of standard output too, so a full tail may come back somewhat shorter.
        if len(own) >= LOG_LINES or len(lines) < tail // 2:
            break
    return "".join(own[-LOG_LINES:])


def _without_secret(lines, secret):
    # type: (list[str], str) -> list[str]
    """The commands of a pipeline are traced at once, so a part of one may end up on a line without the `+`."""
    if not secret:
        return lines
    pieces = set(_pieces(secret))
    return [
        line
        for line in lines
        if line.strip() not in secret and all(pieces.isdisjoint(_pieces(word)) for word in _BASE64.findall(line))
    ]


def _pieces(word):
    # type: (str) -> list[str]
    return [word[start : start + _PIECE] for start in range(len(word) - _PIECE + 1)]
