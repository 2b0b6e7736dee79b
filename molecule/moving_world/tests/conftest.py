import contextlib

import pytest

from tests.lab.faults import holds
from tests.lab.faults.rounds import LOCK, RESET, each
from tests.lab.waiting import wait_until

FILES = ("/var/lib/kubelet/config.yaml", holds.ENV_FILE)


@pytest.fixture(scope="module")
def original(site):
    return {(node.name, path): node.read(path) for node in site.nodes for path in FILES}


@pytest.fixture(autouse=True)
def as_new(site, original):
    """Each test stands alone, so that each can be seen to fail on an earlier release."""

    def restore(node):
        marks = [key for key in node.object()["metadata"].get("annotations", {}) if key.startswith("cpu-manager.")]
        released = {"metadata": {"annotations": dict.fromkeys(marks)}, "spec": {"unschedulable": None}}
        site.patch("node", node.node_name, released)
        if holds.records(node):
            for path in FILES:
                node.write(path, original[node.name, path])
            node.run(f"systemctl start containerd\n{RESET}")
            node.wait_ready()

    yield
    each(restore, site.nodes)
    site.kubectl("delete", "deployments,daemonsets,pods", "--all", "--grace-period=1")
    site.kubectl("delete", "configmap", LOCK, "--ignore-not-found")


@pytest.fixture
def held(site):
    """`with held(step, variables) as run:` keeps a playbook at that step until the end of the block."""

    @contextlib.contextmanager
    def hold(step, variables, playbook="rollout", **environment):
        path = site.directory / "held"
        run = site.start_playbook(playbook, vars=variables, env={**holds.environment(step, path), **environment})
        try:
            wait_until(lambda: path.exists() or run.process.poll() is not None, f"the step {step}", 600)
            assert path.exists(), run.output
            yield run
        except BaseException:
            run.kill()
            raise
        finally:
            path.unlink(missing_ok=True)

    return hold
