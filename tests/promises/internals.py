"""The only file here that imports the collection's private code. When that code moves, change this file alone."""

import json
import os
import time
from pathlib import Path
from unittest import mock

from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node import (
    docker,
    jobs,
    journal,
    kernel_values,
    kubelet_container,
    processes,
    snapshot,
    systemd,
    transaction,
    watch,
    watcher,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change import plan, undo
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._change.transaction import apply_request
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster import cordon, lock
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions import all_flavors
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.openshift4 import change, pool
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._distributions.rke1 import (
    rancher_cluster,
    rancher_plan,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet.variables import read_variables
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report import html, model, terminal
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._run import reboot_request

from tests.promises.recorded_node import SMT_CONTROL
from tests.unit import snapshots

# Variables and reports


def flavor_names():
    return {flavor.name for flavor in all_flavors()}


def variables_of(name, value):
    """Something that is equal only for values that mean the same."""
    return read_variables({f"cpu_manager_{name}": value})


def settings_of(settings):
    return read_variables({"cpu_manager_settings": settings}).wanted.settings


def rebooted_mark(variables, boot_id):
    return reboot_request.mark_of(read_variables(variables), boot_id)


def reopened_report(stored):
    """Its JSON, its text and its page."""
    report = model.Report.from_dict(stored)
    return json.loads(json.dumps(report.as_dict())), terminal.render_text(report), html.render_html(report)


# On a node: `node` is a RecordedNode


def point_node_code_at(node, monkeypatch):
    """Leaves out the kubelet, systemd and boot jobs, and has the rest work on the node's files and containers."""
    monkeypatch.setattr(kernel_values, "native", {SMT_CONTROL: str(node.smt_control)}.__getitem__)
    monkeypatch.setattr(watcher, "HOME", node.inside(watcher.HOME))
    monkeypatch.setattr(watcher, "Journal", lambda: _journal(node))
    monkeypatch.setattr(docker, "call", node.docker.call)
    monkeypatch.setattr(docker, "is_running", lambda: bool(node.docker.containers))
    monkeypatch.setattr(processes, "kubelets", list)
    monkeypatch.setattr(watch, "wait_until_stable", lambda *arguments: [1, 1])
    for method in ("stop", "start", "reload", "is_wanted"):
        monkeypatch.setattr(systemd.SystemdService, method, lambda self: True)
    for method in ("dependents", "files"):
        monkeypatch.setattr(systemd.SystemdService, method, lambda self: [])
    for method in ("install", "start", "uninstall"):
        monkeypatch.setattr(jobs.Job, method, lambda self: None)


def _journal(node):
    return journal.Journal(node.inside(journal.DIRECTORY))


def phases(node):
    return [record.data["phase"] for record in _journal(node).records()]


def recover(node):
    """What the node does by itself about a transaction whose process is gone."""
    opened = _journal(node)
    transaction.main(opened.directory, opened.records()[-1].data["id"], "roll_back")


def rollout(node, variables):
    _transact(node, plan.plan_change(_reading(node), read_variables(variables).wanted), "change")


def rollback(node, scope="each"):
    _transact(node, undo.plan_undo(_reading(node, scope)), "rollback")


def _reading(node, scope="each"):
    raw = {"journal": node.outside(snapshot._describe_journal(_journal(node), with_backups=True, scope=scope))}
    if container := kubelet_container.describe(mock.Mock()):
        raw.update(units={}, kubelet_container=container, watcher=None)
    files = {**dict.fromkeys(node.known_paths), **node.files()}
    usual = snapshots.node(cores=2).snapshot.raw
    online = {key: usual["hardware"][key][: 2 if node.smt() == "off" else 4] for key in ("cpus", "uncore_caches")}
    raw["hardware"] = {**usual["hardware"], **online}
    raw["kernel_values"] = {**usual["kernel_values"], SMT_CONTROL: node.smt()}
    return snapshots.node(files, running=False, **raw)


def _transact(node, planned, purpose):
    """In this process, where the launcher would detach."""
    assert planned.restart_required
    opened = _journal(node)
    name = f"today-{len(opened.records())}"
    request = node.inside(apply_request(planned, name, purpose, start_timeout=1, stable_seconds=0))
    record = opened.begin(name, **{key: request[key] for key in ("purpose", "service", "reload", "watch")})
    Path(record.path("request.json")).write_text(json.dumps(request))
    transaction.main(opened.directory, name, "apply")
    assert opened.find(name).data["phase"] == "committed", opened.find(name).data.get("error")


def watcher_phase():
    with mock.patch.object(os, "geteuid", return_value=0):
        return watcher.describe(None)


def run_watcher(now):
    with mock.patch.object(time, "time", return_value=now):
        watcher.main()


def arm_watcher(order):
    watcher.handle({**order, "action": "arm", "seconds": 60})


def watcher_backups():
    answer = watcher.handle({"action": "collect", "expect_change": False, "watch": {"start_timeout": 1}})
    return [entry["backup"] for entry in answer["reset"]]


# In the cluster: `api` is a RecordedApi


def cordon_node(api, name):
    cordon.cordon(api, name)


def release_node(api, name):
    cordon.release(api, name)


def acquire_lock(api, namespace):
    lock.FleetLock(api, namespace, lock.Holder.for_process("today", os.getpid())).acquire()


def rancher_rollback(api, cluster_id):
    strategy = rancher_cluster.one_at_a_time(True, 600, False, False, None)
    order = rancher_plan.way_back([], rancher_cluster.Cluster.read(api, cluster_id), strategy)
    rancher_cluster.set_flags(api, order.cluster, order.names, order.flags, strategy, remember=False)
    rancher_cluster.forget_change(api, cluster_id, strategy)


def pool_progress(api, name):
    """Whether a run is unfinished, and whether the pool is paused by us."""
    read = pool.read_pool(api, name)
    return read.progress is not None, read.paused and not read.paused_by_others


def pool_rollback(api, name):
    """The specs that it would write, by kind and name. None deletes."""
    return {(write.kind, write.name): write.after for write in change.plan_rollback(pool.read_pool(api, name)).writes}


def pool_rollout(api, name, variables):
    """The objects that it would write, and the specs that it would record for a rollback."""
    wanted = read_variables(variables).wanted
    planned = change.plan_settings(pool.read_pool(api, name), wanted.settings, wanted.host.get("smt"))
    recorded = {(write.kind, write.name): write.before for write in planned.record or ()}
    return [(write.kind, write.name) for write in planned.writes], recorded
