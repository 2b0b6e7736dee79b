"""etcd, the API server, the scheduler and the controller manager, as unprivileged children of the keeper."""

import json
import os
import secrets
import subprocess
from pathlib import Path

from . import certificates, linux, parts, places
from .api import Api
from .errors import LabError
from .places import CLUSTER
from .waiting import wait_until

OWNER = linux.FIRST_ID - 1
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {
            "level": "Metadata",
            "users": ["admin", *(f"rollout-{subnet}" for subnet in places.SUBNETS)],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        }
    ],
}
CLIENT_FLAGS = f"--kubeconfig={CLUSTER}/kubeconfig --leader-elect=false --secure-port=0 --kube-api-qps=200"
FLAGS = {
    "etcd": f"--data-dir={CLUSTER}/etcd/data --quota-backend-bytes=8000000000 --logger=zap --log-level=warn",
    "kube-apiserver": f"""
        --etcd-servers=http://127.0.0.1:2379
        --bind-address={places.API_ADDRESS} --advertise-address={places.API_ADDRESS} --secure-port={places.API_PORT}
        --service-cluster-ip-range=10.96.0.0/16 --allow-privileged
        --tls-cert-file={CLUSTER}/server.crt --tls-private-key-file={CLUSTER}/server.key
        --client-ca-file={CLUSTER}/ca.crt --token-auth-file={places.TOKENS} --authorization-mode=Node,RBAC
        --enable-admission-plugins=NodeRestriction --disable-admission-plugins=ServiceAccount
        --service-account-issuer=https://kubernetes.default.svc
        --service-account-key-file={CLUSTER}/accounts.key --service-account-signing-key-file={CLUSTER}/accounts.key
        --kubelet-client-certificate={CLUSTER}/client.crt --kubelet-client-key={CLUSTER}/client.key
        --kubelet-preferred-address-types=InternalIP
        --audit-policy-file={CLUSTER}/audit-policy.json --audit-log-path={places.AUDIT_LOG}
    """,
    "kube-scheduler": CLIENT_FLAGS,
    "kube-controller-manager": CLIENT_FLAGS,
}


def binaries() -> dict[str, Path]:
    return {name: parts.etcd() if name == "etcd" else parts.control_plane(name) for name in FLAGS}


class ControlPlane:
    def __init__(self) -> None:
        _write_credentials()
        linux.mount("tmpfs", CLUSTER / "etcd")
        for path in (CLUSTER, *CLUSTER.iterdir()):
            os.chown(path, OWNER, OWNER)
        self.api = Api(Path(f"/proc/{os.getpid()}/ns/net"))
        self._processes: dict[str, subprocess.Popen] = {}

    def start(self) -> None:
        """Start whatever is not running."""
        for name, binary in binaries().items():
            if name in self._processes and self._processes[name].poll() is None:
                continue
            with (CLUSTER / f"{name}.log").open("a") as log:
                self._processes[name] = subprocess.Popen(
                    [binary, *FLAGS[name].split()],
                    stdout=log,
                    stderr=log,
                    env={},
                    cwd=CLUSTER,
                    user=OWNER,
                    group=OWNER,
                    extra_groups=[],
                    preexec_fn=linux.die_with_parent,
                )
            if name == "kube-apiserver":
                wait_until(self._api_is_ready, "the API server", interval=0.1)

    def stop(self, *names: str) -> None:
        for name in names or reversed(FLAGS):
            if process := self._processes.pop(name, None):
                process.kill()
                process.wait()

    def _api_is_ready(self) -> bool:
        for name in ("etcd", "kube-apiserver"):
            if self._processes[name].poll() is not None:
                raise LabError(f"{name} exited:\n{(CLUSTER / f'{name}.log').read_text()[-2000:]}")
        return self.api.is_ready()


def _write_credentials() -> None:
    def write(name: str, pair: tuple[bytes, bytes]) -> None:
        (CLUSTER / f"{name}.crt").write_bytes(pair[0])
        (CLUSTER / f"{name}.key").write_bytes(pair[1])

    write("ca", certificates.issue("lab"))
    write("accounts", certificates.issue("service-accounts"))
    write("server", certificates.issue("kube-apiserver", address=places.API_ADDRESS, authority=CLUSTER))
    write("client", certificates.issue("kube-apiserver", "system:masters", authority=CLUSTER))

    # Each site has tokens of its own, whose uid tells its writes apart in the audit log.
    users = ["lab,0,system:masters"]
    for subnet in places.SUBNETS:
        users += [f"admin,{subnet},system:masters", f"rollout-{subnet},{subnet}"]
    places.TOKENS.write_text("".join(f"{secrets.token_hex(16)},{user}\n" for user in users))
    (CLUSTER / "kubeconfig").write_text(certificates.kubeconfig(places.API_SERVER, CLUSTER, places.token("lab")))
    (CLUSTER / "audit-policy.json").write_text(json.dumps(AUDIT_POLICY))
