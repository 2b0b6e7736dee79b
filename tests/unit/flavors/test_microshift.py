import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError

from tests.unit.flavors.tree_node import TreeNode

MICROSHIFT = {"/usr/lib/systemd/system/microshift.service": "[Service]\nExecStart=microshift run\n"}
KUBELET = {"/etc/systemd/system/kubelet.service": "[Service]\nExecStart=/usr/bin/kubelet --cpu-manager-policy=none\n"}


@pytest.mark.parametrize("leftover", [{}, KUBELET])
def test_microshift_is_refused_with_the_place_of_its_settings(tmp_path, leftover):
    with pytest.raises(CpuManagerError, match="key kubelet in /etc/microshift/config.yaml") as caught:
        TreeNode(tmp_path, {**MICROSHIFT, **leftover}, unit="microshift").settings()
    assert caught.value.code.name == "managed_elsewhere"


def test_a_microshift_that_is_only_installed_hides_no_kubelet(tmp_path):
    assert TreeNode(tmp_path, {**MICROSHIFT, **KUBELET}).settings() == {"cpuManagerPolicy": "none"}
