import copy
import random

import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.nodeops.cpu_manager.plugins.filter.pin_verdict import pin_verdict

from tests.unit.admission.cases import STATIC_MEMORY, case, container, pod


def with_resources(**resources) -> dict:
    return case(pod({"name": "app", "resources": resources}))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ([], "The input is not a map"),
        ({**case(), "pods": None}, "lacks pods"),
        ({**case(), "pods": pod(1)}, "pods has the wrong type"),
        (case(allocatable_memroy="1Gi"), "Did you mean allocatable_memory?"),
        (case(allocatable_memory="lots"), 'allocatable_memory: "lots" is not a quantity'),
        (case(numa_distances=[[10]]), "does not describe 2 NUMA nodes"),
        (case(pod(1), present_at_start=2), "from 0 to 1"),
        (case(config={"maxPods": "many"}), "maxPods"),
        (case(config={"reservedSystemCPUs": "99"}), "does not start, so it admits no pod. reservedSystemCPUs"),
        (case(state='{"policyName":"none","defaultCpuSet":"","checksum":1353318690}'), "does not start"),
        (case({"kind": "Deployment", "spec": {}}), "spec.template"),
        (case(pod(1), {"spec": {}}), "pods[1].spec.containers is missing"),
        (case(pod(container("a"), container("a"))), 'containers[1] has the name "a" again'),
        (case(pod(1, uid="u"), pod(1, uid="u")), "pods[1] has the UID of an earlier pod"),
        (case(pod("two")), 'pods[0].spec.containers[0].resources.limits.cpu: "two" is not a quantity'),
        (case(pod(-1)), "limits.cpu is -1"),
        (with_resources(limit={"cpu": 1}), "Did you mean limits?"),
        (with_resources(limits={"cpus": 1}), "Did you mean cpu?"),
        (with_resources(limits={"cpu": 1}, requests={"cpu": 2}), "requests more cpu than its limit"),
        (case(*[pod(container("a"))] * 2001), "more than 2000 containers"),
        (case(cpus=[[cpu, 0, cpu, 0] for cpu in range(8193)], numa_memory=None), "above the limit of 8192"),
        (case(cpus=[[cpu, 0, cpu, 64] for cpu in range(4)], numa_memory=None), "NUMA node 64"),
    ],
)
def test_bad_input_is_named(given, words):
    with pytest.raises(AnsibleFilterError) as raised:
        pin_verdict(given)
    assert words in str(raised.value)


def test_any_value_anywhere_gives_a_verdict_or_a_clear_error():
    manifest = pod(2, initContainers=[container("init", 1)], resources={"limits": {"cpu": 4}}, overhead={"cpu": 1})
    manifest["metadata"].update(name="p", annotations={"kubernetes.io/config.mirror": "u"})
    manifest["spec"].update(priority=1, priorityClassName="x", resourceClaims=None)
    manifest["status"] = {"qosClass": "Guaranteed", "containerStatuses": [{"name": "c0", "allocatedResources": {}}]}
    config = {**STATIC_MEMORY, "topologyManagerPolicy": "best-effort", "maxPods": 5}
    valid = case(manifest, pod(2), version="1.37", config=config, numa_distances=[[10, 21], [21, 10]])
    valid.update(present_at_start=1, allocatable_memory="1Gi", hugepages={0: {"hugepages-2Mi": "2Mi"}})
    junk = (None, True, 0, -1, 10**30, 0.5, "", "x", "1e999", [], [None], [[]], {}, {"a": None}, {1: 1})
    draw, answered = random.Random(1), 0
    for _ in range(400):
        given = owner = copy.deepcopy(valid)
        key = "pods" if draw.random() < 0.7 else draw.choice(list(given))
        while isinstance(owner[key], dict | list) and owner[key] and draw.random() < 0.85:
            owner = owner[key]
            key = draw.choice(list(owner)) if isinstance(owner, dict) else draw.randrange(len(owner))
        owner[key] = draw.choice(junk)
        try:
            answered += len(pin_verdict(given)["pods"]) == 2
        except AnsibleFilterError as error:
            assert str(error).endswith((".", "?"))
    assert 40 < answered < 360
