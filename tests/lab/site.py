"""A site: one user's nodes, namespace and inventory in the machine's one lab."""

import contextlib
import copy
import fcntl
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from . import certificates, linux, node, own_plane, parts, places, rbac, tickets, workloads
from .api import Api, ApiError
from .errors import LabError
from .guest_node import GuestNode
from .node import Node, NodeSpec
from .node_files import LOGIN
from .playbooks import Result, Run
from .sandbox_node import SandboxNode
from .waiting import wait_until

ANSIBLE_CFG = """\
[defaults]
inventory = {directory}/inventory
forks = 20
local_tmp = {directory}/tmp

[ssh_connection]
pipelining = true
ssh_args = -F {directory}/ssh_config -o ControlMaster=auto -o ControlPersist=60s
control_path_dir = {directory}/ssh
"""
SSH_CONFIG = """\
User {login}
IdentityFile {cluster}/ssh-key
IdentitiesOnly yes
UserKnownHostsFile {directory}/known_hosts
KexAlgorithms curve25519-sha256
ServerAliveInterval 5
ServerAliveCountMax 12
"""


class Site:
    """`with Site("name") as site:` waits for a turn in the lab. With `alone`, no other site is open meanwhile.

    With `guest`, no other site that has a guest is. With `kubernetes`, it has its own control plane of that version.
    """

    def __init__(self, name: str, alone: bool = False, guest: bool = False, kubernetes: str | None = None) -> None:
        self.name = name.replace("_", "-")
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,34}", self.name):
            raise LabError(f"A site's name has up to 35 lower-case letters, digits and dashes, unlike {name!r}.")
        self.alone, self.guest, self.kubernetes = alone, guest, kubernetes
        self.directory = places.SITES / self.name
        self.inventory = self.directory / "inventory"
        self.kubeconfig = self.directory / "kubeconfig"
        self.rollout_kubeconfig = self.directory / "rollout.kubeconfig"  # with the roles of examples/rbac.yml

    def __enter__(self) -> "Site":
        with contextlib.ExitStack() as stack:
            ticket = stack.enter_context(tickets.visit(self.name, self.alone, self.guest))
            if self.kubernetes:
                own_plane.start(ticket, self.kubernetes)
            self._attach(ticket)
            self._create()
            self._leave = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._leave.close()

    @classmethod
    def open(cls, directory: str | Path | None = None) -> "Site":
        """A site that another process holds, by its directory or else `$LAB_SITE`."""
        record = Path(directory or os.environ.get("LAB_SITE", places.SITES / "lab"), "site.json")
        ticket = tickets.Ticket(**json.loads(record.read_text())) if record.exists() else None
        if not ticket or not linux.is_held(ticket.path):
            raise LabError(f"No site is open at {record.parent}. Start one with `make lab-up`.")
        site = cls(ticket.site, ticket.alone, ticket.guest, own_plane.version(ticket))
        site._attach(ticket)
        return site

    def _attach(self, ticket: tickets.Ticket) -> None:
        self.ticket, self.namespace, self.user = ticket, ticket.namespace, f"rollout-{ticket.subnet}"
        self._network = places.network()
        self.plane = own_plane.place(ticket) if self.kubernetes else places.SHARED_PLANE
        self.api = Api(self._network, self.plane.api_port)

    def _create(self) -> None:
        for name in ("inventory/group_vars", "nodes", "runs", "ssh"):
            (self.directory / name).mkdir(parents=True)
        for user, path in (("admin", self.kubeconfig), (self.user, self.rollout_kubeconfig)):
            token = places.token(user, self.ticket.subnet)
            path.write_text(certificates.kubeconfig(self.plane.server, places.CLUSTER, token, self.namespace))
        (self.directory / "ansible.cfg").write_text(ANSIBLE_CFG.format(directory=self.directory))
        (self.directory / "known_hosts").write_text(f"10.77.* {(places.CLUSTER / 'host-key.pub').read_text()}")
        (self.directory / "audit-offset").write_text(str(self.plane.audit_log.stat().st_size))
        self.set_vars(cpu_manager_kubeconfig=str(self.rollout_kubeconfig))
        self.set_vars(cpu_manager_lock_namespace=self.namespace, cpu_manager_probe_namespace=self.namespace)
        self.set_vars(cpu_manager_report_dir=str(self.directory / "reports"))
        self._write_inventory()
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}})
        self.grant(*rbac.bound_roles())
        (self.directory / "site.json").write_text(json.dumps(asdict(self.ticket)))

    def grant(self, *names: str) -> None:
        """Give the user of `rollout_kubeconfig` these roles of examples/rbac.yml, each where the manifest says."""
        roles = [rbac.role(name, self.name, self.namespace) for name in names]
        for name in set(map(rbac.namespace_of, roles)) - {None, self.namespace}:
            # Other sites bind roles there too, so it is no site's own and stays until the lab ends.
            namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
            path = self.api.path("Namespace", name=name)
            self.api.request("PATCH", path, namespace, "apply-patch+yaml", fieldManager="lab")
        self.apply(roles, [rbac.binding(role, self.user) for role in roles])

    # Nodes

    def add_nodes(self, *nodes: str | Mapping | NodeSpec, **common: Any) -> list[Node]:
        """Start nodes together, and wait for them. Each is a name or the fields of a `NodeSpec`, over `common`."""
        specs = [_node_spec(each, common) for each in nodes]
        with (self.directory / "nodes.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            for number, spec in enumerate(specs, len(self.nodes) + 1):
                node.record(self.directory / "nodes" / spec.name, spec, number)
            self._write_inventory()
        added = [self.node(spec.name) for spec in specs]
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(lambda each: each.create(), added))
        return added

    def node(self, name: str) -> Node:
        """By its name in the inventory, or in the cluster."""
        directory = self.directory / "nodes" / name
        if not directory.exists():
            directory = directory.with_name(name.removeprefix(f"{self.name}-"))
        if not directory.exists():
            raise LabError(f"The site {self.name} has no node {name}.")
        is_guest = json.loads((directory / "node.json").read_text())["spec"]["guest"]
        return (GuestNode if is_guest else SandboxNode)(self, directory)

    @property
    def nodes(self) -> list[Node]:
        found = [self.node(path.name) for path in (self.directory / "nodes").iterdir()]
        return sorted(found, key=lambda each: each.number)

    def _write_inventory(self) -> None:
        login = {"ansible_user": LOGIN, "ansible_become": True}
        groups: dict = {"workers": {"hosts": {}}}
        for each in self.nodes:
            for group in each.spec.groups:
                groups.setdefault(group, {"hosts": {}})["hosts"][each.name] = None
        hosts = {each.name: each.host_vars() for each in self.nodes}
        inventory = {"lab_nodes": {"hosts": hosts, "vars": login}, **groups}
        (self.inventory / "hosts.yml").write_text(yaml.safe_dump(inventory, sort_keys=False))
        ssh = SSH_CONFIG.format(directory=self.directory, cluster=places.CLUSTER, login=LOGIN)
        names = "".join(f"Host {each.name}\n  HostName {each.address}\n" for each in self.nodes)
        (self.directory / "ssh_config").write_text(ssh + names)

    def set_vars(self, group: str = "all", **variables: Any) -> None:
        """Add to a group's variables in the inventory."""
        path = self.inventory / "group_vars" / f"{group}.yml"
        before = yaml.safe_load(path.read_text()) if path.exists() else {}
        path.write_text(yaml.safe_dump({**before, **variables}))

    # The cluster

    def get(
        self, kind: str, name: str | None = None, namespace: str | None = None, labels: str = "", fields: str = ""
    ) -> Any:
        """One object or None, or without `name` a list: of the site's nodes, or in its namespace (`""` for all)."""
        path = self.api.path(kind, self.namespace if namespace is None else namespace, name)
        if path == "/api/v1/nodes":
            labels = ",".join(filter(None, (labels, f"{places.SITE_LABEL}={self.name}")))
        try:
            answer = self.api.request("GET", path, labelSelector=labels, fieldSelector=fields)
        except ApiError as error:
            if name and error.status == 404:
                return None
            raise
        return answer if name else [{"kind": answer["kind"].removesuffix("List"), **item} for item in answer["items"]]

    def pods(self, app: str | None = None, node: str | None = None) -> list[dict]:
        on_node = f"spec.nodeName={self.node(node).node_name}" if node else ""
        return self.get("pods", labels=f"app={app}" if app else "", fields=on_node)

    def apply(self, *objects: dict | Iterable[dict], wait: bool = False) -> None:
        """Create or update objects as the site's own, with pods kept to its nodes. `wait` is for pods to be Ready."""
        items = [self._own(item) for each in objects for item in ([each] if isinstance(each, dict) else each)]
        paths = [
            self.api.path(item["kind"], item["metadata"].get("namespace", self.namespace), item["metadata"]["name"])
            for item in items
        ]
        for item, path in zip(items, paths, strict=True):
            self.api.request("PATCH", path, item, "apply-patch+yaml", fieldManager="lab", force="true")
        for path in paths if wait else ():
            self._wait_until_settled(path)

    def _wait_until_settled(self, path: str) -> None:
        try:
            wait_until(lambda: workloads.is_settled(self.api.request("GET", path)), f"the pods of {path}", 240)
        except LabError as error:
            raise LabError(f"{error}\n{self.kubectl('get', 'pods,events', '-o', 'wide')}") from None

    def _own(self, item: dict) -> dict:
        item = copy.deepcopy(item)
        item["metadata"].setdefault("labels", {})[places.SITE_LABEL] = self.name
        pod = item if item["kind"] == "Pod" else item.get("spec", {}).get("template", {})
        if "containers" in pod.get("spec", {}):
            pod["spec"].setdefault("nodeSelector", {})[places.SITE_LABEL] = self.name
        return item

    def patch(self, kind: str, name: str, changes: dict, namespace: str | None = None) -> dict:
        path = self.api.path(kind, namespace or self.namespace, name)
        return self.api.request("PATCH", path, changes, "merge-patch+json")

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        """Delete an object, and wait until it and its pods are gone."""
        path = self.api.path(kind, namespace or self.namespace, name)
        self.api.request("DELETE", path, {"propagationPolicy": "Foreground"})
        wait_until(lambda: not self.get(kind, name, namespace), f"{path} to go")

    def kubectl(self, *arguments: str, input: str = "", check: bool = True) -> str:
        """What it prints. It runs as the lab's own user, in the site's namespace."""
        options = [f"--kubeconfig={self.plane.kubeconfig}", f"--cache-dir={self.directory}/kubectl"]
        command = [parts.kubectl(), *options, f"--namespace={self.namespace}", *arguments]
        with self.network():
            done = subprocess.run(command, input=input, capture_output=True, text=True)
        if check and done.returncode != 0:
            raise LabError(f"kubectl {' '.join(arguments)} exited with {done.returncode}:\n{done.stderr}")
        return done.stdout if check else done.stdout + done.stderr

    def writes(self) -> list[dict]:
        """Each write tried with the site's kubeconfigs so far, from the API server's audit log."""
        with self.plane.audit_log.open() as log:
            log.seek(int((self.directory / "audit-offset").read_text()))
            events = [json.loads(line) for line in log if line.endswith("\n")]
        return [
            {
                **{key: event.get("objectRef", {}).get(key) for key in ("resource", "subresource", "name")},
                "verb": event["verb"],
                "status": event["responseStatus"]["code"],
                "dry_run": "dryRun=" in event["requestURI"],
            }
            for event in events
            if event["user"].get("uid") == str(self.ticket.subnet)
        ]

    def stop_api(self) -> None:
        if not (self.alone or self.kubernetes):
            raise LabError("Other sites need the API server: open this one with alone=True.")
        self.plane.api_stopped.touch()
        wait_until(self.api.is_gone, "the API server to stop")

    def stop_controllers(self) -> None:
        """Until the site closes. They would remove pods that have no owner and no kubelet."""
        self.stop_api()
        self.plane.controllers_stopped.touch()
        self.start_api()

    def start_api(self) -> None:
        self.plane.api_stopped.unlink(missing_ok=True)
        wait_until(self.api.is_ready, "the API server")

    # Ansible

    def network(self) -> contextlib.AbstractContextManager[None]:
        """Within this, the calling thread and the commands that it starts reach the lab, and nothing else."""
        return linux.in_network(self._network)

    def environment(self, bin_dir: str | Path | None = None) -> dict[str, str]:
        """For a command that is to use this site. It has no `KUBECONFIG`: the inventory names that."""
        foreign = re.compile(r"ANSIBLE_|K8S_AUTH_|KUBECONFIG$|(?i:.*_proxy$)")
        path = [bin_dir, Path(sys.executable).parent, parts.kubectl().parent, os.environ["PATH"]]
        return {
            **{name: value for name, value in os.environ.items() if not foreign.match(name)},
            "PATH": os.pathsep.join(str(entry) for entry in path if entry),
            "LAB_SITE": str(self.directory),
            "ANSIBLE_CONFIG": str(self.directory / "ansible.cfg"),
            "ANSIBLE_COLLECTIONS_PATH": str(places.CHECKOUT / ".build/collections"),
        }

    def start_playbook(
        self,
        playbook: str | Path | list[dict],
        *arguments: str,
        vars: Mapping[str, Any] | None = None,
        env: Mapping[str, str] | None = None,
        bin_dir: str | Path | None = None,
    ) -> Run:
        """`playbook` is the short name of one of the collection's, a path, or a list of plays."""
        directory = Path(tempfile.mkdtemp(dir=self.directory / "runs"))
        if isinstance(playbook, list):
            (directory / "playbook.yml").write_text(yaml.safe_dump(playbook, sort_keys=False))
            playbook = directory / "playbook.yml"
        elif isinstance(playbook, str) and playbook.isidentifier():
            playbook = f"nodeops.cpu_manager.{playbook}"
        command = ["ansible-playbook", str(playbook), *arguments]
        if vars:
            command += ["--extra-vars", json.dumps(dict(vars), default=str)]
        environment = {**self.environment(bin_dir), "ANSIBLE_NOCOLOR": "1", **(env or {})}
        with self.network():
            return Run(command, environment, directory / "output")

    def playbook(self, playbook: str | Path | list[dict], *arguments: str, **options: Any) -> Result:
        """Like `start_playbook`, but waits for the end. A failed run is a result, not an exception."""
        return self.start_playbook(playbook, *arguments, **options).wait()


def _node_spec(given: str | Mapping | NodeSpec, common: dict) -> NodeSpec:
    if isinstance(given, NodeSpec):
        return given
    return NodeSpec(**{**common, **({"name": given} if isinstance(given, str) else given)})
