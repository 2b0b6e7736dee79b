"""etcd, the API server, the scheduler and the controller manager, as unprivileged child processes."""

import json
import os
import secrets
import subprocess
from pathlib import Path

from . import certificates, linux, parts, places, runtime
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
CONTROLLERS = ("kube-scheduler", "kube-controller-manager")
PROGRAMS = ("etcd", "kube-apiserver", *CONTROLLERS)


def binaries(version: str = parts.KUBERNETES) -> dict[str, Path]:
    return {name: parts.etcd() if name == "etcd" else parts.control_plane(name, version) for name in PROGRAMS}


def etcd_flags(place: places.Plane, address: str) -> str:
    clients, peers = f"http://{address}:{place.etcd_port}", f"http://127.0.0.1:{place.etcd_port + 1}"
    return f"""
        --data-dir={place.directory}/etcd/data --quota-backend-bytes=8000000000 --logger=zap --log-level=warn
        --listen-client-urls={clients} --advertise-client-urls={clients} --listen-peer-urls={peers}
    """


def commands(place: places.Plane, version: str = parts.KUBERNETES) -> dict[str, list]:
    """By program, in the order of their start."""
    client = f"--kubeconfig={place.kubeconfig} --leader-elect=false --secure-port=0 --kube-api-qps=200"
    if runtime.minor(version) < 22:
        client += " --port=0"
    server = f"""
        --etcd-servers=http://127.0.0.1:{place.etcd_port}
        --bind-address={places.API_ADDRESS} --advertise-address={places.API_ADDRESS} --secure-port={place.api_port}
        --service-cluster-ip-range=10.96.0.0/16 --allow-privileged
        --tls-cert-file={CLUSTER}/server.crt --tls-private-key-file={CLUSTER}/server.key
        --client-ca-file={CLUSTER}/ca.crt --token-auth-file={places.TOKENS} --authorization-mode=Node,RBAC
        --enable-admission-plugins=NodeRestriction --disable-admission-plugins=ServiceAccount
        --service-account-issuer=https://kubernetes.default.svc
        --service-account-key-file={CLUSTER}/accounts.key --service-account-signing-key-file={CLUSTER}/accounts.key
        --kubelet-client-certificate={CLUSTER}/client.crt --kubelet-client-key={CLUSTER}/client.key
        --kubelet-preferred-address-types=InternalIP
        --audit-policy-file={CLUSTER}/audit-policy.json --audit-log-path={place.audit_log}
    """
    flags = {"etcd": etcd_flags(place, "127.0.0.1"), "kube-apiserver": server}
    return {name: [binary, *flags.get(name, client).split()] for name, binary in binaries(version).items()}


class ControlPlane:
    """Needs a mount namespace of its own, for etcd's data."""

    def __init__(self, place: places.Plane, commands: dict[str, list]) -> None:
        self._place, self._commands = place, commands
        linux.mount("tmpfs", place.directory / "etcd")
        place.kubeconfig.write_text(certificates.kubeconfig(place.server, CLUSTER, places.token("lab")))
        place.audit_log.touch()  # an old API server makes it only at its first event
        for path in (place.directory, *place.directory.iterdir()):
            os.chown(path, OWNER, OWNER)
        self.api = Api(Path(f"/proc/{os.getpid()}/ns/net"), place.api_port)
        self._processes: dict[str, subprocess.Popen] = {}

    def start(self) -> None:
        """Start whatever is not running."""
        for name, command in self._commands.items():
            if name in CONTROLLERS and self._place.controllers_stopped.exists():
                self.stop(name)
                continue
            if name in self._processes and self._processes[name].poll() is None:
                continue
            with (self._place.directory / f"{name}.log").open("a") as log:
                self._processes[name] = subprocess.Popen(
                    command,
                    stdout=log,
                    stderr=log,
                    env={},
                    cwd=self._place.directory,
                    user=OWNER,
                    group=OWNER,
                    extra_groups=[],
                    preexec_fn=linux.die_with_parent,
                )
            if name == "kube-apiserver":
                wait_until(self._api_is_ready, "the API server", interval=0.1)

    def tend(self) -> None:
        """Keep everything running, but for an API server that a test wants down."""
        if self._place.api_stopped.exists():
            self.stop("kube-apiserver")
        else:
            self.start()

    def stop(self, *names: str) -> None:
        for name in names or reversed(self._commands):
            if process := self._processes.pop(name, None):
                process.kill()
                process.wait()

    def _api_is_ready(self) -> bool:
        for name in ("etcd", "kube-apiserver"):
            if self._processes[name].poll() is not None:
                raise LabError(f"{name} exited:\n{(self._place.directory / f'{name}.log').read_text()[-2000:]}")
        return self.api.is_ready()


def write_credentials() -> None:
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
    (CLUSTER / "audit-policy.json").write_text(json.dumps(AUDIT_POLICY))
