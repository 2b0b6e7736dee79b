"""A failure at every step of every operation. None may end in success or without a report, and a rerun converges."""

import contextlib
import copy
from dataclasses import replace
from unittest import mock

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.failures import TaskTimedOut
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.operations import PLAYBOOKS
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run.steps import STEPS

from tests.unit.snapshots import STATE

from .memory_ansible import DropHost, Killed
from .memory_site import HOOKS, STATIC, MemorySite, role_play

HOSTS = ("w1", "w2")
SECRET = "planted-token"
CONTROLS = {**HOOKS, "canary": "w2", "soak_seconds": 5, "deadline": "9h", "node_label": "pinning=on"}


def convert(site):
    assert site.run("rollout", STATIC).rc == 0


def break_states(site):
    for machine in site.machines.values():
        machine.files[STATE] = "{"
        machine.start()


# What is run, with which variables, on nodes prepared how, and the policy that they end with.
OPERATIONS = {
    "audit": ("audit", {}, None, "none"),
    "rollout": ("rollout", STATIC, None, "static"),
    "repair": ("repair", {}, break_states, "none"),
    "rollback": ("rollback", {}, convert, "none"),
    "reboot": ("reboot", {**STATIC, "allow_reboot": True}, None, "static"),
    "explain": ("explain", {"pods": "app=web"}, None, "none"),
    "stop": ("stop", {}, None, "none"),
    "with controls": ("rollout", {**STATIC, **CONTROLS}, None, "static"),
    "node role": ([role_play("node", serial=1)], STATIC, None, "static"),
}


def breaking(error, after):
    """The step itself raises, before or after it has done its work."""

    def fault(site, step):
        def run(context, real=STEPS[step].run):
            if after:
                real(context)
            raise error

        return mock.patch.dict(STEPS, {step: replace(STEPS[step], run=run)})

    return fault


@contextlib.contextmanager
def raising(error):
    raise error
    yield


@contextlib.contextmanager
def ssh_away(site, step):
    with contextlib.ExitStack() as stack:
        for machine in site.machines.values():
            stack.enter_context(mock.patch.object(machine, "reachable", False))
        yield


CERTAIN_FAILURES = {
    "a bug before the work": breaking(KeyError(SECRET), after=False),
    "the task times out after the work": breaking(TaskTimedOut(), after=True),
    "Ansible drops the host": lambda site, step: raising(DropHost()),
    "the controller is killed": lambda site, step: raising(Killed()),
}
# A step that needs neither does not notice.
OUTAGES = {"the API is away": lambda site, step: mock.patch.object(site.cluster, "away", True), "SSH is away": ssh_away}


def prepared(directory, operation):
    site = MemorySite(directory, HOSTS)
    if prepare := OPERATIONS[operation][2]:
        prepare(site)
    site.cluster.writes.clear()
    return site


def run_with(site, operation, number=None, fault=None):
    """Returns the result and the steps that were begun. The one with this number meets the fault."""
    steps = []

    def around_step(step, host):
        steps.append(step)
        return fault(site, step) if len(steps) - 1 == number else contextlib.nullcontext()

    return site.run(*OPERATIONS[operation][:2], around_step=around_step), steps


def assert_converged(site, policy):
    for name, machine in site.machines.items():
        assert machine.running == machine.next_start() and machine.running["cpuManagerPolicy"] == policy
        assert not site.cluster.is_cordoned(name)
        assert not {"cpu-manager.nodeops/in-progress", "cpu-manager.nodeops/baseline"} & {*site.cluster.marks(name)}
    assert site.cluster.ready("web") == site.cluster.ready("agent") == len(site.machines)


def test_every_playbook_is_among_these():
    assert set(PLAYBOOKS) < set(OPERATIONS)


@pytest.mark.parametrize("fault", [*CERTAIN_FAILURES, *OUTAGES])
@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_failure_at_each_step(tmp_path, operation, fault):
    playbook, _, _, policy = OPERATIONS[operation]
    original = prepared(tmp_path, operation)
    site = copy.deepcopy(original)
    clean, steps = run_with(site, operation)
    assert clean.rc == 0 and not site.is_locked
    assert_converged(site, policy)

    # The first turn of each step, and the next wave's beginning.
    for number, step in enumerate(steps):
        if step in steps[:number] and step != "drain":
            continue
        print(f"step {number}, {step}")
        site = copy.deepcopy(original)
        for report in tmp_path.glob("*.json"):
            report.unlink()
        result, _ = run_with(site, operation, number, {**CERTAIN_FAILURES, **OUTAGES}[fault])

        if result.rc == 0:
            assert fault in OUTAGES
            assert_converged(site, policy)
        if isinstance(playbook, str) and step not in ("begin", "report", "conclude"):
            assert result.report["failed"] == (result.rc != 0)
            assert SECRET not in str(result.report)
            if fault not in ("Ansible drops the host", "the controller is killed"):
                assert result.report["finished"]
        if operation != "repair":
            assert all(machine.next_start() for machine in site.machines.values())

        if result.rc != 0 and (site.cluster.writes or operation == "repair"):
            site.outwait_lock()
            assert run_with(site, operation)[0].rc == 0 and not site.is_locked
            assert_converged(site, policy)
