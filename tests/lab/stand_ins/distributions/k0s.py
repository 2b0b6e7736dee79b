#!/usr/bin/python3 -BSE
"""A stand-in for `k0s worker`: it writes the kubelet's file anew, keeps a real kubelet running and quotes its log.

It follows `Start` in pkg/component/worker/kubelet.go of k0sproject/k0s at 01426c020.
The profile comes from a file here.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

PROFILE = "/var/lib/k0s/worker-profile.yaml"
GENERATED = Path("/run/k0s/kubelet/config.yaml")
RESPAWN_SECONDS = 5

GENERATED.parent.mkdir(parents=True, exist_ok=True)
shutil.copyfile(PROFILE, GENERATED)
extra = next(word for word in sys.argv if word.startswith("--kubelet-extra-args=")).partition("=")[2].split()
flags = ["--root-dir=/var/lib/k0s/kubelet", f"--config={GENERATED}", "--kubeconfig=/var/lib/k0s/kubelet.conf", *extra]
while True:
    with subprocess.Popen(["/var/lib/k0s/bin/kubelet", *flags], stderr=subprocess.PIPE, text=True) as kubelet:
        for line in kubelet.stderr:
            quoted = json.dumps(line.rstrip())
            print(
                f'time="{time.strftime("%F %T")}" level=info msg={quoted} component=kubelet stream=stderr', flush=True
            )
    time.sleep(RESPAWN_SECONDS)
