import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.documents import HEADER
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.effective import (
    DROP_IN_VARIABLE,
    KubeletInputs,
    drop_in_order,
    resolve,
)
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.reservation import reserved_memory_bytes
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._kubelet.version import Version


def effective(config, *drop_ins, flags=(), version="1.34"):
    documents = [(f"/d/{number}.conf", {**HEADER, **content}) for number, content in enumerate(drop_ins)]
    main = None if config is None else {**HEADER, **config}
    return resolve(KubeletInputs(Version.parse(version), flags, main, documents, "/main", {DROP_IN_VARIABLE: ""}))


def test_flags_beat_drop_ins_and_those_the_file():
    result = effective(
        {
            "cpuManagerPolicy": "static",
            "kubeReserved": {"cpu": "1"},
            "systemReserved": {"cpu": "1"},
            "reservedSystemCPUs": "0",
            "featureGates": {"A": True},
        },
        {"kubeReserved": {"memory": "1Gi"}},
        flags=["--cpu-manager-policy", "none", "--system-reserved=memory=2Gi", "--feature-gates=B=false"],
    )
    assert result.settings == {
        "cpuManagerPolicy": "none",
        "reservedSystemCPUs": "0",
        "kubeReserved": {"cpu": "1", "memory": "1Gi"},
        "systemReserved": {"memory": "2Gi"},
        "featureGates": {"A": True, "B": False},
    }
    assert [result.sources[field] for field in result.settings] == ["flag", "/main", "/d/0.conf", "flag", "flag"]
    assert result.findings == ()


def test_drop_in_order():
    paths = ["d/9-b.conf", "d/a.conf", "d/a/z.conf", "d/10-a.conf", "d/x.conf.bak", "d/x.yaml"]
    assert drop_in_order(paths) == ["d/10-a.conf", "d/9-b.conf", "d/a/z.conf", "d/a.conf"]


@pytest.mark.parametrize(("version", "left"), [("1.31", {"reservedSystemCPUs": "0"}), ("1.32", {})])
def test_null_in_a_drop_in_reaches_the_file_from_1_32(version, left):
    result = effective({"reservedSystemCPUs": "0"}, {"reservedSystemCPUs": None}, version=version)
    assert result.settings == left
    assert result.sources == dict.fromkeys(left, "/main")


@pytest.mark.parametrize(
    ("config", "flags", "mebibytes"),
    [
        ({}, [], 100),
        (None, [], 0),
        ({"evictionHard": {"nodefs.available": "5%"}}, ["--kube-reserved=memory=1Gi"], 1024),
        ({"evictionHard": {}, "mergeDefaultEvictionSettings": True}, [], 100),
        ({}, ["--eviction-hard=memory.available<25%"], 256),
    ],
)
def test_reserved_memory(config, flags, mebibytes):
    assert reserved_memory_bytes(effective(config, flags=flags), 2**30) == mebibytes * 2**20


def test_real_fields_and_flags_of_other_features_raise_no_alarm():
    fields = ["cpuCFSQuotaPeriod", "qosReserved", "memorySwap", "memoryThrottlingFactor", "systemCgroups"]
    flags = [
        "kubelet",
        "--cpu-cfs-quota=false",
        "--qos-reserved=memory=50%",
        "--system-cgroups=/s",
        "--node-labels",
        "a=\u2013",
    ]
    assert effective(dict.fromkeys(fields, "x"), flags=flags).findings == ()
