"""The node's readers on small trees that are laid out as the kernel's files are, under cgroup v1 and v2."""

import os

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.containers import read_containers
from ansible_collections.nodeops.cpu_manager.plugins.module_utils._node.neighbours import read_neighbours
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node import protocol
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._node.neighbours import neighbours_on

from tests.unit.node.test_protocol import check

ID = "ab" * 32
PLACES = {
    "v1 cgroupfs": f"/kubepods/poduid-1/{ID}",
    "v1 systemd": f"/kubepods.slice/kubepods-poduid_1.slice/docker-{ID}.scope",
    "v2 systemd": f"/kubepods.slice/kubepods-poduid_1.slice/crio-{ID}.scope",
}
SECOND = os.sysconf("SC_CLK_TCK")


class Tree:
    def __init__(self, root, layout):
        self.root, self.is_v1, self.place = root, layout.startswith("v1"), PLACES[layout]
        (root / "var/log/containers").mkdir(parents=True)
        (root / f"var/log/containers/db-0_shop_main-{ID}.log").symlink_to("/var/log/pods/shop_db-0_uid-1/main/0.log")
        counters = "nr_periods 200\nnr_throttled 7\n"
        if self.is_v1:
            self.write(f"sys/fs/cgroup/cpuset{self.place}/cpuset.cpus", "2-3")
            for name, text in (("cfs_quota_us", "200000"), ("cfs_period_us", "100000"), ("stat", counters)):
                self.write(f"sys/fs/cgroup/cpu,cpuacct{self.place}/cpu.{name}", text)
            (root / "sys/fs/cgroup/cpu").symlink_to("cpu,cpuacct")
        else:
            # crun puts the processes one level below the container's cgroup.
            self.write(f"sys/fs/cgroup{self.place}/container/cpuset.cpus.effective", "2-3")
            self.write(f"sys/fs/cgroup{self.place}/cpu.max", "200000 100000")
            self.write(f"sys/fs/cgroup{self.place}/cpu.stat", f"usage_usec 5\n{counters}")
        self.write("sys/devices/system/cpu/isolated", "3")
        self.process(-10, "postgres", self.place + "/container" * (not self.is_v1), "2-3", threads=2)
        self.process(-20, "conmon", f"/kubepods.slice/crio-conmon-{ID}.scope", "0-3")
        self.process(-30, "a) b", "/system.slice/backup.service/worker", "0-3")
        self.process(-40, "sshd", "/system.slice/ssh.service", "0-1")
        self.process(-50, "ksoftirqd/2", "/", "2", flags=0x4208040)
        self.interrupts(0)

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{text}\n")

    def process(self, offset, name, cgroup, cpus, threads=1, flags=0x400100, ticks=0):
        pid = 2**22 - offset  # beyond the pids that Linux gives, since the reader leaves out its own
        lines = [f"0::{cgroup}"]
        if self.is_v1:
            own = cgroup if ID in cgroup else "/"
            lines = [f"5:cpuset:{own}", f"3:cpu,cpuacct:{own}", f"1:name=systemd:{cgroup}", "0::/"]
        stat = f"{pid} ({name}) S 1 1 1 0 -1 {flags} 9 9 9 9 {ticks} {ticks} 9 9 20 0 1 0 5"
        self.write(f"proc/{pid}/cgroup", "\n".join(lines))
        self.write(f"proc/{pid}/stat", stat)
        for thread in range(pid, pid + threads):
            self.write(f"proc/{pid}/task/{thread}/stat", stat)
            self.write(
                f"proc/{pid}/task/{thread}/status", f"Name:\t{name}\nCpus_allowed:\tf\nCpus_allowed_list:\t{cpus}"
            )

    def interrupts(self, count):
        """CPU 1 is offline, and has no column."""
        rows = [
            "           CPU0       CPU2       CPU3",
            f" 24:          5 {count:10}          0   PCI-MSI 1-edge      eth0-TxRx-0",
            f" 25: {count:10}          0          0   PCI-MSI 2-edge      eth0-TxRx-1",
            " 26:          0          0          0   PCI-MSI 3-edge      nvme0q1",
            f"LOC: {count:10} {count:10} {count:10}   Local timer interrupts",
        ]
        self.write("proc/interrupts", "\n".join(rows))
        for number, handler, cpus in ((24, "eth0-TxRx-0", "2"), (25, "eth0-TxRx-1", "0-3"), (26, "nvme0q1", "0")):
            self.write(f"proc/irq/{number}/smp_affinity_list", cpus)
            (self.root / f"proc/irq/{number}/{handler}").mkdir(exist_ok=True)

    def watched(self):
        """For two seconds, in which the backup uses half a CPU."""

        def sleep(seconds):
            self.process(-30, "a) b", "/system.slice/backup.service/worker", "0-3", ticks=SECOND // 2)
            self.interrupts(6000)

        return read_neighbours(2, str(self.root), sleep, iter([0, 2]).__next__)


@pytest.fixture(params=PLACES)
def tree(request, tmp_path):
    return Tree(tmp_path, request.param)


def test_a_containers_real_cpuset(tree):
    assert read_containers(str(tree.root)) == [
        {"pod": "shop/db-0", "pod_uid": "uid-1", "container": "main", "cpus": "2-3"}
    ]


def test_who_may_run_on_some_cpus_and_how_busy_it_is(tree):
    seen = tree.watched()
    check(seen, protocol.Neighbours)
    assert [
        (each.kind, each.name, each.count, sorted(each.cpus), each.millicores, each.per_second)
        for each in neighbours_on(seen, frozenset({2, 3}))
    ] == [
        ("service", "backup.service", 1, [2, 3], 500, 0),
        ("interrupt", "eth0", 2, [2, 3], 0, 3000),
        ("container", "shop/db-0/main", 2, [2, 3], 0, 0),
        ("kernel", "ksoftirqd", 1, [2], 0, 0),
        ("process", "conmon", 1, [2, 3], 0, 0),
    ]
    assert seen["isolated"] == "3"


def test_a_process_that_no_container_claims_is_still_known_by_its_pod(tree):
    uid = "0f1e2d3c-4b5a-6978-8796-a5b4c3d2e1f0"
    tree.process(-60, "pause", f"/kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/crio-{'c' * 64}.scope", "0")
    (pause,) = (each for each in tree.watched()["threads"] if each["name"] == "pause")
    assert (pause["kind"], pause["pod_uid"]) == ("process", uid)


def test_the_quota_and_its_throttling(tree):
    (quota,) = tree.watched()["quotas"]
    assert (quota["millicores"], quota["periods"], quota["throttled_periods"]) == (2000, 200, 7)


def test_no_quota(tree):
    tree.write(f"sys/fs/cgroup/cpu/{tree.place}/cpu.cfs_quota_us", "-1")
    tree.write(f"sys/fs/cgroup{tree.place}/cpu.max", "max 100000")
    assert tree.watched()["quotas"][0]["millicores"] is None


@pytest.mark.parametrize(
    ("handler", "device"),
    [
        ("nvme10q12", "nvme10"),
        ("virtio1-req.0", "virtio1"),
        ("i40e-ens1f0-TxRx-17", "i40e-ens1f0"),
        ("mlx5_comp3@pci:0000:3b:00.0", "pci:0000:3b:00.0"),
        ("ttyS0", "ttyS0"),
    ],
)
def test_the_queues_of_a_device_count_as_one(handler, device):
    interrupt = {"number": 9, "handlers": [handler], "cpus": "0", "per_second": []}
    assert [each.name for each in neighbours_on({"threads": [], "interrupts": [interrupt]}, frozenset({0}))] == [device]
