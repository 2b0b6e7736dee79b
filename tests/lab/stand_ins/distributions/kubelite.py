#!/usr/bin/python3 -BSE
"""A stand-in for `snap run microk8s.daemon-kubelite`: it becomes a real kubelet under the name `kubelite`.

It follows `ReadArgsFromFile` in build-scripts/components/kubernetes/patches/v1.34.0/0000-Kubelite-integration.patch of
canonical/microk8s at d099c907.
"""

import os
from pathlib import Path

KUBELITE = "/snap/microk8s/current/kubelite"

os.environ.update(SNAP_DATA="/var/snap/microk8s/current", SNAP_COMMON="/var/snap/microk8s/common")
lines = [line.strip() for line in Path(os.environ["SNAP_DATA"], "args/kubelet").read_text().splitlines()]
unquoted = [line.replace('"', "").replace("'", "") for line in lines if line and not line.startswith("#")]
flags = [os.path.expandvars(word) for line in unquoted for word in line.split(" ")]
os.execv(KUBELITE, [KUBELITE, *flags])
