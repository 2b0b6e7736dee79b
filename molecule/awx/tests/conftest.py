"""Jobs as AWX starts them, with ansible-runner. AWX itself is not here."""

import json
import shutil
import subprocess
from dataclasses import dataclass, field

import pytest
import yaml

from tests.lab import places, rbac
from tests.lab.waiting import wait_until
from tests.packaging import installs

PROJECT = places.CHECKOUT / "examples/awx/project"


@dataclass(frozen=True)
class Job:
    rc: int
    events: str = field(repr=False)  # all of them, as stored
    artifacts: dict = field(repr=False)

    @property
    def report(self) -> dict:
        return self.artifacts["nodeops_cpu_manager_report"]


class _Untrusted(yaml.SafeDumper):
    """AWX marks each string of a job's extra variables as unsafe."""


_Untrusted.add_representer(str, lambda dumper, text: dumper.represent_scalar("!unsafe", text, style="'"))


@pytest.fixture(scope="session")
def token(site):
    """Of the manifest's service account, with only the roles that the manifest binds."""
    objects = [item for item in rbac.manifest() if item["kind"] != "Namespace"]
    for item in objects:
        for part in (item["metadata"], *item.get("subjects", ())):
            if "namespace" in part:
                part["namespace"] = site.namespace
    site.apply(objects)
    account = f"--as=system:serviceaccount:{site.namespace}:cpu-manager"
    wait_until(lambda: "yes" in site.kubectl("auth", "can-i", "create", "configmaps", account, check=False))
    return site.kubectl("create", "token", "cpu-manager").strip()


@pytest.fixture(scope="session")
def from_archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")
    return installs.install(installs.build(directory), directory / "collections")


@pytest.fixture(scope="session")
def from_git(tmp_path_factory):
    directory = tmp_path_factory.mktemp("git")
    return installs.install(installs.git_url(directory), directory / "collections")


@pytest.fixture
def launch(site, token, tmp_path):
    def run(playbook, collections, variables, *arguments):
        shutil.copytree(PROJECT, tmp_path / "project")
        shutil.copytree(site.inventory, tmp_path / "inventory")
        shared = tmp_path / "inventory/group_vars/all.yml"
        kept = {name: value for name, value in yaml.safe_load(shared.read_text()).items() if "kubeconfig" not in name}
        shared.write_text(yaml.safe_dump({**kept, "cpu_manager_report_dir": str(tmp_path)}))
        (tmp_path / "env").mkdir()
        (tmp_path / "env/extravars").write_text(yaml.dump(variables, Dumper=_Untrusted))
        (tmp_path / "env/cmdline").write_text(" ".join(["-vvv", *arguments]))
        environment = {
            **site.environment(),
            "ANSIBLE_COLLECTIONS_PATH": str(collections),
            "K8S_AUTH_HOST": places.API_SERVER,
            "K8S_AUTH_API_KEY": token,
            "K8S_AUTH_VERIFY_SSL": "True",
            "K8S_AUTH_SSL_CA_CERT": str(places.CLUSTER / "ca.crt"),
        }
        command = ["ansible-runner", "run", tmp_path, "--playbook", playbook, "--ident", "job"]
        rc = subprocess.run(command, env=environment, cwd=tmp_path, stdin=subprocess.DEVNULL, timeout=900).returncode
        texts = [path.read_text() for path in (tmp_path / "artifacts/job/job_events").glob("*.json")]
        (stats,) = (event for event in map(json.loads, texts) if event["event"] == "playbook_on_stats")
        return Job(rc, "\n".join(texts), stats["event_data"]["artifact_data"])

    return run
