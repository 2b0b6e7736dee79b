#!/usr/bin/python3 -BSE
"""A stand-in for `snap run microk8s.daemon-kubelite`: it becomes a real kubelet under the name `kubelite`."""

import os
from pathlib import Path

KUBELITE = "/snap/microk8s/current/kubelite"

os.environ.update(SNAP_DATA="/var/snap/microk8s/current", SNAP_COMMON="/var/snap/microk8s/common")
lines = Path(os.environ["SNAP_DATA"], "args/kubelet").read_text().replace('"', "").splitlines()
flags = [os.path.expandvars(word) for line in lines if not line.startswith("#") for word in line.split()]
os.execv(KUBELITE, [KUBELITE, *flags])
