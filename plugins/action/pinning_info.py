"""Is a pod pinned, why not, and who else may run on its CPUs?"""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

from ..plugin_utils._actions.node_action import FLAVOR_SPEC, NodeAction
from ..plugin_utils._cluster.client import concurrently
from ..plugin_utils._cluster.connection import CONNECTION_SPEC, connect
from ..plugin_utils._cluster.nodes import NodeIndex, match_node, name_of
from ..plugin_utils._cluster.pods import node_of
from ..plugin_utils._common.errors import CpuManagerError
from ..plugin_utils._explain import answer, ask, view_of
from ..plugin_utils._kubelet.flags import last_value
from ..plugin_utils._node.isolation import census_of
from ..plugin_utils._node.neighbours import SAMPLE_SECONDS


class ActionModule(NodeAction):
    argument_spec = {
        **CONNECTION_SPEC,
        **FLAVOR_SPEC,
        "pods": {"type": "list", "elements": "str"},
        "manifest": {"type": "path"},
        "read_node": {"type": "bool", "default": True},
    }

    def perform(self, options: dict[str, Any]) -> dict[str, Any]:
        pods, manifest = ",".join(options["pods"] or ()).strip(), options["manifest"]
        if not pods and not manifest:
            raise CpuManagerError("Nothing is given to explain.", "Give `pods` or `manifest`.")
        api = connect(options, self.environment())
        question = ask(api, pods, self._loader.path_dwim(manifest) if manifest else None)
        reading = own = None
        if options["read_node"]:
            session, seconds = self.session(options).counting_neighbours(), SAMPLE_SECONDS if pods else 0
            reading = session.study(lambda reading: reading, neighbours_seconds=seconds)
            raw, override = reading.snapshot.raw, last_value(reading.inputs.flags, "hostname-override")
            names = [name for name in (override, self.host, raw["hostname"]) if name]
            node = match_node(NodeIndex(api.items("/api/v1/nodes")), names, raw["boot_id"], raw["machine_id"])
            own = name_of(node)
            here = [pod for pod in question.pods if node_of(pod) in (own, "")]
            question = replace(question, pods=here, nodes={own: node}, only_node=own)
        views = concurrently(lambda node: view_of(api, node, reading), question.nodes.values())
        answers = answer(api, question, {view.name: view for view in views})
        about_host = [finding.on(own) for finding in reading.host_findings()] if reading else []
        return {
            "node": own,
            "pods": answers.pods,
            "workloads": answers.workloads,
            "isolation": asdict(census) if reading and (census := census_of(reading)) else None,
            "findings": [finding.as_dict() for finding in (*answers.findings, *about_host)],
        }
