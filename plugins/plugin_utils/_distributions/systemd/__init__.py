"""A kubelet that a systemd unit starts, and the base of most other distributions."""

from .flavor import Systemd

FLAVORS = (Systemd,)
