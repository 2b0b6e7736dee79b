"""`module_defaults` for a group fails on any module of it that lacks one of the options."""

from pathlib import Path

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._actions.node_action import FLAVOR_SPEC
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.connection import CONNECTION_SPEC

from .test_remedies import module_options

GROUPS = yaml.safe_load((Path(__file__).parents[2] / "meta/runtime.yml").read_text())["action_groups"]


@pytest.mark.parametrize(("group", "options"), [("cluster", CONNECTION_SPEC), ("node", FLAVOR_SPEC)])
def test_a_group_has_exactly_the_modules_that_take_its_options(group, options):
    taking = {name for name, known in module_options().items() if known.issuperset(options)}
    assert set(GROUPS[group]) == taking - {"rancher_kubelet_args"}
