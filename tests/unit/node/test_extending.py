"""A distribution is one package and a host setting is one file: both are added to a copy of the collection, and run."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.unit.node.local_node import running_node

COPY = "extended_collection"

DISTRIBUTION = """
from dataclasses import dataclass

from ..._formats.file_format import FileFormat
from ..._formats.flag_list import patch_flags
from ..._kubelet.flags import settings_from_flags
from ..._node.flavor import Edit
from ..._node.snapshot import Probe
from ..systemd.flavor import Systemd

ARGUMENTS = "ROOT/tiny.args"


def patch_text(text, path, patch):
    return "\\n".join(patch_flags(text.split(), patch))


@dataclass(frozen=True)
class Tiny(Systemd):
    name = "tiny"
    rank = 1
    probe = Probe(files=(ARGUMENTS,))

    def is_laid_out_so(self, snapshot):
        return snapshot.text(ARGUMENTS) is not None

    def flags(self, snapshot):
        return [*super().flags(snapshot), *snapshot.text(ARGUMENTS).split()]

    def edits(self, snapshot, patch):
        yield Edit({ARGUMENTS: patch_text(snapshot.text(ARGUMENTS), ARGUMENTS, patch)})


FLAVORS = (Tiny,)
FILE_FORMATS = (
    FileFormat("tiny_args", lambda text, path: settings_from_flags(text.split()), patch_text, path_pattern="tiny.args"),
)
"""

# Like the mask of unbound workqueues, it follows the reserved CPUs once it is on.
SETTING = """
from .._common.booleans import parse_boolean
from .._node.flavor import Edit
from .._node.host_setting import HostSetting
from .._node.snapshot import Probe

MASK, AT_BOOT = "ROOT/NAME.mask", "ROOT/NAME.conf"


class Mask(HostSetting):
    name = "NAME"
    variable = "confine"
    doc = "Keep chores on the reserved CPUs."
    probe = Probe(files=(AT_BOOT,), kernel_values=(MASK,))

    def parse(self, typed):
        return parse_boolean(typed)

    def edit(self, node, wanted):
        if not wanted and node.snapshot.text(AT_BOOT) is None:
            return Edit()
        cpus = node.settings["reservedSystemCPUs"]
        return Edit({AT_BOOT: cpus}) + self.switch(node.snapshot, MASK, cpus)

    def after_reboot(self, snapshot):
        return self.switch(snapshot, MASK, snapshot.text(AT_BOOT) or "0-3").applied_to(snapshot)

    def describe(self, snapshot):
        return snapshot.kernel_value(MASK)


SETTING = Mask()
"""
SETTINGS = ("chores", "errands")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    place = tmp_path_factory.mktemp("extended")
    root = place / "node"
    shutil.copytree(Path(__file__).parents[3] / "plugins", place / COPY / "plugins")
    layers = place / COPY / "plugins/plugin_utils"
    (layers / "_distributions/tiny").mkdir()
    (layers / "_distributions/tiny/__init__.py").write_text(DISTRIBUTION.replace("ROOT", str(root)))
    for name in SETTINGS:
        (layers / f"_host/{name}.py").write_text(SETTING.replace("NAME", name).replace("ROOT", str(root)))
    sys.path.append(str(place))
    yield root
    sys.path.remove(str(place))


@pytest.fixture
def node(root, monkeypatch):
    with running_node(root, monkeypatch, COPY) as node:
        for name in SETTINGS:
            node.write(f"{name}.mask", "0-3")
        yield node
    shutil.rmtree(root)


def carry_out(node, think, purpose):
    session = node.session()
    change = session.study(think, with_backups=True)
    assert session.transact(change, purpose).committed
    return change


def roll_out(node, **variables):
    given = {f"cpu_manager_{name}": value for name, value in variables.items()}
    wanted = node.controller("_fleet.variables").read_variables(given).wanted
    return carry_out(node, lambda reading: node.controller("_change.plan").plan_change(reading, wanted), "change")


def roll_back(node):
    return carry_out(node, node.controller("_change.undo").plan_undo, "rollback")


def masks(node):
    return {(node.root / f"{name}.mask").read_text() for name in SETTINGS}


def test_a_distribution_is_found_changed_and_rolled_back(node):
    arguments = node.write("tiny.args", "--max-pods=9")

    change = roll_out(node, reserved_cpus="1")
    assert (change.before.flavor.name, arguments.read_text()) == ("tiny", "--max-pods=9\n--reserved-cpus=1")

    roll_back(node)
    assert arguments.read_text() == "--max-pods=9"


def test_its_file_format_is_found(node):
    formats = node.controller("_distributions.file_formats")
    name = formats.choose_format("--reserved-cpus=1", "/etc/tiny.args", "auto")
    assert formats.FORMATS[name].read_settings("--reserved-cpus=1", "f") == {"reservedSystemCPUs": "1"}


def test_host_settings_share_the_kubelets_transaction_and_its_way_back(node):
    change = roll_out(node, confine="yes", reserved_cores=1)

    assert masks(node) == {"0,2"}
    assert [handler for handler, _, _ in node.calls].count("launcher") == 1
    diff = node.controller("_change.diff").diff_of(change)
    assert "chores: 0-3" in diff["before"] and "errands: 0,2" in diff["after"] and "smt" not in diff["after"]
    assert change.after.with_host_rebooted().snapshot.kernel_value(f"{node.root}/chores.mask") == "0,2"

    roll_back(node)
    assert masks(node) == {"0-3"} and not list(node.root.glob("*.conf"))


def test_a_host_setting_can_follow_the_reserved_cpus_without_being_asked_again(node):
    roll_out(node, confine=True, reserved_cpus="0")
    roll_out(node, reserved_cpus="0-1")
    assert masks(node) == {"0-1"}


def test_its_variable_is_documented_and_guarded_against_typos(node):
    variables = node.controller("_fleet.variables")
    assert [each.name for each in variables.declared_variables()].count("confine") == 1
    with pytest.raises(Exception, match="Did you mean cpu_manager_confine"):
        variables.read_variables({"cpu_manager_confin": True})
