"""A stand-in for the container of OpenShift 3's `sync` DaemonSet, with shorter periods. One process is one container.

Its arguments are the Node's name and the release. It logs in as the kubelet does, where the real one has a token.
It follows roles/openshift_node_group/files/sync.yaml of openshift-ansible release-3.11 (9ad1cd9f2), without labels
and volume-config.yaml.
"""

import base64
import hashlib
import http.client
import json
import os
import re
import ssl
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import yaml

CONFIG = Path("/etc/origin/node/node-config.yaml")
DOWNLOAD = CONFIG.parent / "tmp" / CONFIG.name
HOSTNAME_OVERRIDE = Path("/etc/sysconfig/KUBELET_HOSTNAME_OVERRIDE")
POLL_SECONDS, NAME_SECONDS, RETRY_SECONDS = 3, 2, 1  # really 180, 15 and 10


class Api:
    def __init__(self) -> None:
        kubeconfig = yaml.safe_load((CONFIG.parent / "node.kubeconfig").read_text())
        cluster, user = kubeconfig["clusters"][0]["cluster"], kubeconfig["users"][0]["user"]
        self.address = cluster["server"].removeprefix("https://")
        self.tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        with tempfile.NamedTemporaryFile(buffering=0) as pair:
            pair.write(b"".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
            self.tls.load_cert_chain(pair.name)

    def request(self, method: str, path: str, body: dict | None = None) -> dict:
        connection = http.client.HTTPSConnection(self.address, timeout=30, context=self.tls)
        connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/merge-patch+json"})
        response = connection.getresponse()
        if response.status != 200:
            raise OSError(f"{method} {path}: {response.status}")
        return json.load(response)


def group_name() -> str:
    paths = [Path("/etc/sysconfig", name) for name in ("atomic-openshift-node", "origin-node")]
    text = next(path for path in paths if path.exists()).read_text()
    return re.findall(r"^BOOTSTRAP_CONFIG_NAME=(.+)", text, re.MULTILINE)[0]


def exit_when_renamed(name: str) -> None:
    while group_name() == name:
        time.sleep(NAME_SECONDS)
    print("the group's name changed, exiting", flush=True)
    os._exit(0)


def download(api: Api, name: str) -> str:
    text = api.request("GET", f"/api/v1/namespaces/openshift-node/configmaps/{name}")["data"][CONFIG.name]
    override = HOSTNAME_OVERRIDE.read_text().strip() if HOSTNAME_OVERRIDE.exists() else ""
    DOWNLOAD.parent.mkdir(exist_ok=True)
    DOWNLOAD.write_text(text + (f"nodeName: {override}\n" if override else ""))
    return md5(DOWNLOAD)


def md5(path: Path) -> str:
    return hashlib.md5(path.read_bytes()).hexdigest()


def finds_kubelet(program: str) -> bool:
    return subprocess.run([program, "-x", "kubelet"], stdout=subprocess.DEVNULL).returncode == 0


def one_pass(api: Api, node: str, name: str, cached: str | None) -> str:
    downloaded = download(api, name)
    if downloaded != cached or not CONFIG.exists():
        DOWNLOAD.replace(CONFIG)
        if not finds_kubelet("pkill"):
            raise OSError("there is no kubelet to restart")
        print("configuration changed, killed the kubelet", flush=True)
    annotations = {"node.openshift.io/md5sum": downloaded}
    api.request("PATCH", f"/api/v1/nodes/{node}", {"metadata": {"annotations": annotations}})
    return downloaded


def main(node: str, release: str) -> None:
    while not finds_kubelet("pgrep"):  # only a running kubelet starts a container
        time.sleep(RETRY_SECONDS)
    # In 3.10 the cached checksum includes the file's name, so it never matches the first download.
    cached = md5(CONFIG) if release != "3.10" and CONFIG.exists() else None
    api, name = Api(), group_name()
    threading.Thread(target=exit_when_renamed, args=[name], daemon=True).start()
    while True:
        try:
            cached = one_pass(api, node, name, cached)
        except OSError as error:
            print(f"retrying: {error}", flush=True)
            time.sleep(RETRY_SECONDS)
        else:
            print(f"synced {name}", flush=True)
            time.sleep(POLL_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
