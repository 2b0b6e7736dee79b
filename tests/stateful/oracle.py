"""The rules of docs/architecture.md, judged from views of the nodes and the cluster.

1. Success is earned.  2. The report says what is so.  3. Our own damage is never the baseline.
4. The world moves meanwhile.

A run is paused whenever someone else acts, so what differs across one of its tasks is its own doing.
"""

from dataclasses import dataclass

from . import events
from .world import KILLED, Settings

_CHANGED = ("changed", "repaired")
_LEFT_ALONE = ("planned", "deferred", "not_started", "refused", "audited")


class Violation(AssertionError):
    def __init__(self, rule, message):
        super().__init__(f"Rule {rule}: {message}")
        self.rule = rule


def require(holds, rule, message):
    if not holds:
        raise Violation(rule, message)


@dataclass(frozen=True)
class Debt:
    """What was healthy before our first cordon of a node."""

    agent_ready: bool
    web_ready: int

    def is_paid(self, view, name):
        return view.nodes[name].agent_ready >= self.agent_ready and view.web_ready >= self.web_ready


class Ledger:
    """What the oracle remembers from run to run."""

    def __init__(self):
        self.debts = {}
        self.foreign_cordons = set()
        self.damaged = set()  # someone else may have made their next start fatal
        self.way_back = {}  # the settings before a change of ours, while nothing else has happened to the node

    def note_event(self, kind, name, before):
        if kind in ("fatal_edit", "corrupt_state", "crash_loop", "other_reservation"):
            self.damaged.add(name)
            self.way_back.pop(name, None)
        if kind == "replace_cordon" or (kind == "cordon" and not before.nodes[name].cordoned):
            self.foreign_cordons.add(name)
        if kind == "uncordon":
            self.foreign_cordons.discard(name)

    def clear_paid_debts(self, view):
        self.debts = {
            name: debt for name, debt in self.debts.items() if view.nodes[name].marked or not debt.is_paid(view, name)
        }


class Watch:
    """Follows one run."""

    def __init__(self, world, ledger, command):
        self.world, self.ledger, self.command = world, ledger, command
        self.first = self.view = world.view()
        self.drains = command.playbook != "repair" and command.variables.get("drain", True)
        self.own_lock = None
        self.api_was_lost = False
        self.held = set()  # nodes that have carried the mark
        self.written, self.restarted = set(), set()  # by this run
        self.disturbed = set()  # by others
        self.too_late = set()  # disturbed after the run's last look
        self.cordon_moved = set()  # by others

    # While it runs

    def after_task(self):
        before, after = self.view, self.world.view()
        self.view = after
        if after.lock and after.lock != before.lock:
            self.own_lock = after.lock
        lost_lock = self.own_lock is not None and before.lock != self.own_lock and after.lock != self.own_lock
        for name, was in before.nodes.items():
            now = after.nodes[name]
            restarted = was.process is not None and now.process != was.process
            self._note_work(name, before, after, restarted)
            if restarted or now.files != was.files or (now.cordoned, now.marked) != (was.cordoned, was.marked):
                require(name in self.command.hosts, 4, f"{name} was touched, and is no target")
                require(not self._is_read_only, 2, f"{name} was touched by a run that only reads")
                require(not lost_lock, 4, f"{name} was touched by a run that has lost its lock")
            if restarted and self.drains:
                require(was.cordoned and not was.web_pods, 4, f"{name} was restarted while in service: {was}")
            if restarted:
                require(self.command.playbook != "repair", 4, f"repair restarted the running kubelet of {name}")
            require(now.cordoned or name not in self.ledger.foreign_cordons, 4, f"{name} lost someone else's cordon")
            for line in (events.NOTE, events.FATAL_LINE):
                require(_count(line, now) >= _count(line, was), 4, f"{name} lost someone else's edit {line!r}")
        self.ledger.clear_paid_debts(after)

    def _note_work(self, name, before, after, restarted):
        was, now = before.nodes[name], after.nodes[name]
        if now.marked or was.marked:
            self.held.add(name)
        if now.marked and not was.marked:
            displaced = self.drains and was.web_pods
            self.ledger.debts.setdefault(name, Debt(was.agent_ready, before.web_ready if displaced else 0))
        if now.files != was.files:
            self.written.add(name)
        if restarted:
            self.restarted.add(name)

    def after_event(self, kind, names, point):
        for name in names:
            released = name in self.held and not self.view.nodes[name].marked
            if kind in events.EDITS or kind in events.ON_A_KUBELET or kind in ("second_run", "take_over"):
                self.disturbed.add(name)
                if released or point == "released" or (point == "rechecked" and name in self.held):
                    self.too_late.add(name)
            if kind in events.ON_A_CORDON or kind in ("second_run", "take_over"):
                self.cordon_moved.add(name)
        self.api_was_lost |= kind in ("api_lost", "api_blip")
        self.view = self.world.view()

    @property
    def _is_read_only(self):
        return self.command.check or self.command.playbook == "audit"

    # At its end

    def judge(self, rc, report):
        self._judge_ending(rc, report)
        told = {node["host"]: node for node in report["nodes"]} if report and rc != KILLED else {}
        for name, node in told.items():
            self._judge_report_of(name, node, report["findings"])
        if rc == 0 and not self._is_read_only:
            self._judge_success(told)
        if self.command.playbook == "audit":
            self._judge_audit(told)
        for name in self.written - self.ledger.damaged - self.disturbed if rc != 0 else ():
            require(self.world.next_start(name), 1, f"the run has left {name} unable to start")
        self._remember_the_way_back(rc, told)

    def _judge_ending(self, rc, report):
        if self.command.playbook == "node" and rc != 0:
            return  # a failed play never gets to its report
        require(report, 1, f"the run has ended with {rc} and no report")
        require(report["failed"] == (rc != 0), 2, f"the run has ended with {rc}, and `failed` is {report['failed']}")
        codes = {finding["code"] for finding in report["findings"]}
        require("internal_error" not in codes, 1, f"a step broke: {report['findings']}")
        if rc != KILLED:
            require(report["finished"], 1, "the report is unfinished")
            still_locked = self.own_lock is not None and self.view.lock == self.own_lock
            require(not still_locked or self.api_was_lost, 1, "the run has kept its lock")

    def _judge_report_of(self, name, told, findings):
        now, status = self.view.nodes[name], told["status"]
        if status in (*_LEFT_ALONE, "unchanged"):
            require(name not in self.written | self.restarted, 2, f"{name} was changed, and is reported as {status}")
        if name not in self.cordon_moved and not self.api_was_lost and told["cordoned"] is not None:
            require(told["cordoned"] == now.cordoned, 2, f"{name} is reported with cordoned={told['cordoned']}")
            said = any(each["code"] == "left_cordoned" and each["node"] == told["node"] for each in findings)
            require(not said or now.cordoned, 2, f"{name} is said to stay cordoned, and is not")
            if now.cordoned and now.marked and not self.command.check:
                require(said, 2, f"{name} stays cordoned, and the report does not say so")
        if name in self.too_late or (name in self.disturbed and status not in _CHANGED):
            return
        if told["after"] and status in (*_CHANGED, "rolled_back") and now.running:
            after = Settings.of(told["after"]["settings"])
            require(after == now.running, 2, f"{name} is reported with {after}, and runs {now.running}")
        was = self.first.nodes[name]
        if status == "rolled_back":
            require(now.files == was.files, 2, f"{name} is reported as rolled back, and has other files")
        if status in _CHANGED and name in self.restarted and name not in self.disturbed | self.ledger.damaged:
            new_policy = now.running and was.running and now.running.policy != was.running.policy
            require(told["state_reset"] or not new_policy, 2, f"{name} has a new policy, and no reset is reported")

    def _judge_success(self, told):
        require(set(told) == set(self.command.hosts), 1, f"the report has the hosts {sorted(told)}")
        statuses = {name: node["status"] for name, node in told.items() if node["status"] != "deferred"}
        require(len(statuses) == len(told) or "max_nodes" in self.command.variables, 1, "a node was deferred")
        for name, status in statuses.items():
            require(status in (*_CHANGED, "unchanged"), 1, f"exit 0, and {name} is {status}")
            if self.command.playbook != "repair":
                self._judge_release(name)
        for name, status in statuses.items():
            if name not in (self.too_late if status in _CHANGED else self.disturbed):
                self._judge_kubelet(name, status)

    def _judge_release(self, name):
        now = self.view.nodes[name]
        require(not now.marked, 1, f"exit 0, and {name} is still marked")
        require(not now.cordoned or name in self.ledger.foreign_cordons, 1, f"exit 0, and {name} is still cordoned")
        rule = 3 if self.first.nodes[name].marked or name not in self.held else 1
        debt = self.ledger.debts.get(name)
        require(not debt, rule, f"exit 0, and the pods of {name} are not back: {debt}, but {self.view}")

    def _judge_kubelet(self, name, status):
        now, playbook, variables = self.view.nodes[name], self.command.playbook, self.command.variables
        if status == "unchanged" and playbook == "rollback":
            return  # it promises nothing about a node on which there is nothing to undo
        require(now.running, 1, f"exit 0, and the kubelet of {name} is down")
        if playbook != "repair" or status == "repaired":
            asked = now.running._replace(**{key: variables[key] for key in Settings._fields if key in variables})
            if playbook == "rollback":
                asked = self.ledger.way_back.get(name, now.running) if name not in self.disturbed else now.running
            require(now.running == asked, 1, f"exit 0, and {name} runs {now.running}, not {asked}")
        if status == "unchanged":
            return
        require(now.ready or playbook == "repair", 1, f"exit 0, and {name} is not Ready")
        started = self.world.next_start(name)
        require(started == now.running, 1, f"exit 0, and {name} runs {now.running} but restarts with {started}")
        self.ledger.damaged.discard(name)

    def _judge_audit(self, told):
        for name, node in told.items():
            predicted = node["starts"].get("now")
            if predicted is not None and name not in self.disturbed:
                starts = self.world.next_start(name) is not None
                require(predicted == starts, 2, f"audit says starts={predicted} of {name}")

    def _remember_the_way_back(self, rc, told):
        for name in self.written | self.disturbed:
            self.ledger.way_back.pop(name, None)
            was = self.first.nodes[name]
            plain = rc == 0 and self.command.playbook in ("rollout", "node") and name not in self.disturbed
            if plain and was.running and not was.marked and not any('"3"' in text for text in was.files.values()):
                self.ledger.way_back[name] = was.running


def _count(line, node):
    return sum(text.count(line) for text in node.files.values())
