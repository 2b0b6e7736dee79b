import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._planning.requests import requests_of


def container(cpu, name="main", **more):
    requests = {"cpu": cpu, "memory": "1Gi"}
    return {"name": name, "resources": {"requests": requests}, **more}


def sidecar(cpu, **more):
    return container(cpu, restartPolicy="Always", **more)


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [container("250m"), container(0.5)]}, 750),
        ({"containers": [container("1")], "initContainers": [container("3"), container("2")]}, 3000),
        ({"containers": [container("1")], "initContainers": [sidecar("500m")]}, 1500),
        ({"containers": [container("1")], "initContainers": [sidecar("500m"), container("2")]}, 2500),
        ({"containers": [container("1")], "initContainers": [container("2"), sidecar("500m")]}, 2000),
        ({"containers": [container("1")], "overhead": {"cpu": "250m"}}, 1250),
        ({"containers": [container("1")], "resources": {"requests": {"cpu": "4"}}, "overhead": {"cpu": "1"}}, 5000),
        ({"containers": [{"resources": {"limits": {"cpu": "2"}}}]}, 2000),
        ({"containers": [{}]}, 0),
    ],
)
def test_cpu_is_counted_as_the_scheduler_does(spec, millicores):
    assert requests_of(spec, {}).cpu == millicores


def test_a_resize_counts_the_larger_side_unless_it_is_infeasible():
    status = {"containerStatuses": [container("2")]}
    assert requests_of({"containers": [container("1")]}, status).cpu == 2000
    assert requests_of({"containers": [container("64")]}, status).cpu == 64000
    status["conditions"] = [{"type": "PodResizePending", "reason": "Infeasible"}]
    assert requests_of({"containers": [container("64")]}, status).cpu == 2000


def test_a_resize_of_the_whole_pod_counts_like_that_of_a_container():
    spec = {"containers": [{}], "resources": {"requests": {"cpu": "1"}}}
    requests = requests_of(spec, {"resources": {"requests": {"cpu": "3"}}, "allocatedResources": {"cpu": "2"}})
    assert (requests.cpu, requests.for_kubelet.cpu) == (3000, 2000)
