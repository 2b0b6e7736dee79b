"""The rules of docs/architecture.md, judged from views of the nodes and the cluster.

A run is paused whenever someone else acts, so what differs across one of its tasks is its own doing.
"""

from dataclasses import dataclass

from . import events
from .world import FAILING_HOOK, KILLED, Settings

_CHANGED = ("changed", "repaired")
_LEFT_ALONE = ("planned", "deferred", "not_started", "refused", "audited")


class Violation(AssertionError):
    def __init__(self, rule, message):
        super().__init__(f"{rule.text}, but: {message}")
        self.rule = rule


@dataclass(frozen=True)
class Rule:
    text: str

    def require(self, holds, message):
        if not holds:
            raise Violation(self, message)


BOOTABLE = Rule("Every instant is bootable")
RESUMES = Rule("The same command resumes")
EARNED = Rule("Success is earned")
TRUE_REPORT = Rule("The report says what is so")
BASELINE = Rule("Our own damage is never the baseline")
MOVING_WORLD = Rule("The world moves meanwhile")
CONTROLLED = Rule("What the operator has ordered is kept to")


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
        self.reserved_by_others = set()
        self.way_back = {}  # the settings before a change of ours, while nothing else has happened to the node

    def note_event(self, kind, name, before):
        if kind in ("fatal_edit", "corrupt_state", "crash_loop", "other_reservation"):
            self.damaged.add(name)
            self.way_back.pop(name, None)
        if kind == "other_reservation":
            self.reserved_by_others.add(name)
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
        self.waves_left = None  # once the run is asked to stop
        self.begun = []  # the nodes that it has marked
        self.written, self.restarted, self.released = set(), set(), set()  # by this run
        self.disturbed = set()  # by others
        self.second_runs = set()  # the targets of other runs
        self.too_late = set()  # disturbed after the run's last look
        self.cordon_moved = set()  # by others, when the run may not read the Node again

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
                MOVING_WORLD.require(name in self.command.hosts, f"{name} was touched, and is no target")
                TRUE_REPORT.require(not self._is_read_only, f"{name} was touched by a run that only reads")
                MOVING_WORLD.require(not lost_lock, f"{name} was touched by a run that has lost its lock")
            if restarted and self.drains:
                MOVING_WORLD.require(was.cordoned and not was.web_pods, f"{name} was restarted while in service: {was}")
            if restarted:
                MOVING_WORLD.require(
                    self.command.playbook != "repair", f"repair restarted the running kubelet of {name}"
                )
            MOVING_WORLD.require(
                now.cordoned or name not in self.ledger.foreign_cordons, f"{name} lost someone else's cordon"
            )
            for line in (events.NOTE, events.FATAL_LINE):
                MOVING_WORLD.require(
                    _count(line, now) >= _count(line, was), f"{name} lost someone else's edit {line!r}"
                )
        self._judge_controls(before, after)
        self.ledger.clear_paid_debts(after)

    def _judge_controls(self, before, after):
        variables = self.command.variables
        if variables.get("before_uncordon_tasks") == FAILING_HOOK:
            for name, was in before.nodes.items():
                still_out = (after.nodes[name].cordoned, after.nodes[name].marked) >= (was.cordoned, was.marked)
                CONTROLLED.require(still_out, f"{name} was put back past a failing hook")
        begun = [name for name, node in after.nodes.items() if node.marked and not before.nodes[name].marked]
        if not begun:
            return
        CONTROLLED.require(variables.get("before_drain_tasks") != FAILING_HOOK, f"{begun} got past a failing hook")
        CONTROLLED.require("deadline" not in variables, f"{begun} was begun after the deadline")
        CONTROLLED.require(self.waves_left != 0, f"{begun} was begun after a stop")
        self.waves_left = self.waves_left and self.waves_left - 1
        is_in_order = variables.get("canary") not in begun or (len(begun) == 1 and not self.begun)
        CONTROLLED.require(is_in_order, f"the canary went with or after others: {self.begun}, then {begun}")
        self.begun += begun

    def after_stop(self, rc, report, point):
        """At `locked` a wave has begun, and has no cordon yet."""
        if self.own_lock and self.own_lock == self.view.lock and not self.api_was_lost:
            CONTROLLED.require(rc == 0 and self.own_lock in str(report), f"`stop` has not reached the run: {report}")
            self.waves_left = int(point == "locked")

    def _note_work(self, name, before, after, restarted):
        was, now = before.nodes[name], after.nodes[name]
        if was.marked and not now.marked:
            self.released.add(name)
        if now.marked and not was.marked:
            displaced = self.drains and was.web_pods
            self.ledger.debts.setdefault(name, Debt(was.agent_ready, before.web_ready if displaced else 0))
        if now.files != was.files:
            self.written.add(name)
        if restarted:
            self.restarted.add(name)

    def after_event(self, kind, name, point):
        """A run is not blamed for what happens after its last look."""
        marked, is_a_run = self.view.nodes[name].marked, kind in ("second_run", "take_over")
        if kind in events.EDITS or kind in events.ON_A_KUBELET or is_a_run:
            self.disturbed.add(name)
            if point == "released" or name in self.released or (point == "rechecked" and marked):
                self.too_late.add(name)
        if is_a_run:
            self.second_runs.add(name)
        in_this_wave = marked and not self.first.nodes[name].marked and point != "released"
        if is_a_run or (kind in events.ON_A_CORDON and not in_this_wave):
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
            self._judge_success(told, report["findings"])
        if self.command.playbook == "audit":
            self._judge_audit(told, report["findings"])
        if rc != 0:
            for name in self.written - self.ledger.damaged - self.disturbed:
                BOOTABLE.require(self.world.next_start(name), f"the run has left {name} unable to start")
        self._remember_the_way_back(rc, told)

    def _judge_ending(self, rc, report):
        if self.command.playbook == "node" and rc != 0:
            return  # a failed play never gets to its report
        EARNED.require(report, f"the run has ended with {rc} and no report")
        TRUE_REPORT.require(
            report["failed"] == (rc != 0), f"the run has ended with {rc}, and `failed` is {report['failed']}"
        )
        codes = {finding["code"] for finding in report["findings"]}
        EARNED.require("internal_error" not in codes, f"a step broke: {report['findings']}")
        if rc != KILLED:
            EARNED.require(report["finished"], "the report is unfinished")
            still_locked = self.own_lock is not None and self.view.lock == self.own_lock
            EARNED.require(not still_locked or self.api_was_lost, "the run has kept its lock")

    def _judge_report_of(self, name, told, findings):
        now, status = self.view.nodes[name], told["status"]
        if status in (*_LEFT_ALONE, "unchanged"):
            TRUE_REPORT.require(
                name not in self.written | self.restarted, f"{name} was changed, and is reported as {status}"
            )
        if name not in self.cordon_moved and not self.api_was_lost and told["cordoned"] is not None:
            TRUE_REPORT.require(
                told["cordoned"] == now.cordoned, f"{name} is reported with cordoned={told['cordoned']}"
            )
            said = _says(findings, "left_cordoned", told)
            TRUE_REPORT.require(not said or now.cordoned, f"{name} is said to stay cordoned, and is not")
            if now.cordoned and now.marked and not self.command.check:
                TRUE_REPORT.require(said, f"{name} stays cordoned, and the report does not say so")
        if name in self.too_late or (name in self.disturbed and status not in _CHANGED):
            return
        if told["after"] and status in (*_CHANGED, "rolled_back") and now.running:
            after = Settings.of(told["after"]["settings"])
            TRUE_REPORT.require(after == now.running, f"{name} is reported with {after}, and runs {now.running}")
        was = self.first.nodes[name]
        if status == "rolled_back":
            TRUE_REPORT.require(now.files == was.files, f"{name} is reported as rolled back, and has other files")
        if status in _CHANGED and name in self.restarted and name not in self.disturbed | self.ledger.damaged:
            new_policy = now.running and was.running and now.running.policy != was.running.policy
            TRUE_REPORT.require(
                told["state_reset"] or not new_policy, f"{name} has a new policy, and no reset is reported"
            )

    def _judge_success(self, told, findings):
        EARNED.require(set(told) == set(self.command.hosts), f"the report has the hosts {sorted(told)}")
        statuses = {name: node["status"] for name, node in told.items() if node["status"] != "deferred"}
        variables = self.command.variables
        may_defer = self.waves_left is not None or {"max_nodes", "deadline"} & variables.keys()
        EARNED.require(len(statuses) == len(told) or may_defer, "a node was deferred")
        for name in [name for name in statuses if _says(findings, "node_skipped", told[name])]:
            EARNED.require("skip_blocked" in variables, f"{name} was skipped unasked")
            BASELINE.require(not self.first.nodes[name].marked, f"{name} was skipped, and we had begun on it")
            del statuses[name]
        if "deadline" in variables or self.waves_left is not None:
            left = [name for name in told if self.view.nodes[name].marked and name not in self.second_runs]
            CONTROLLED.require(not left or "max_nodes" in variables, f"the run has ended early, and left {left} marked")
        for name, status in statuses.items():
            EARNED.require(status in (*_CHANGED, "unchanged"), f"exit 0, and {name} is {status}")
        # A node with nothing to do is looked at once, before any event.
        worked_on = self.released | {name for name, status in statuses.items() if status in _CHANGED}
        unseen = self.too_late | (self.disturbed - worked_on)
        if self.command.playbook != "repair":
            for name in statuses.keys() - (unseen & self.second_runs):
                self._judge_release(name)
        for name in sorted(statuses.keys() - unseen):
            self._judge_kubelet(name, name in worked_on)

    def _judge_release(self, name):
        now = self.view.nodes[name]
        EARNED.require(not now.marked, f"exit 0, and {name} is still marked")
        EARNED.require(not now.cordoned or name in self.ledger.foreign_cordons, f"exit 0, and {name} is still cordoned")
        rule = BASELINE if self.first.nodes[name].marked or name not in self.released else EARNED
        debt = self.ledger.debts.get(name)
        rule.require(not debt, f"exit 0, and the pods of {name} are not back: {debt}, but {self.view}")

    def _judge_kubelet(self, name, worked_on):
        now, playbook, variables = self.view.nodes[name], self.command.playbook, self.command.variables
        others_had_a_hand = name in self.ledger.reserved_by_others | self.disturbed
        if variables.get("rollback") == "original" and now.running and not others_had_a_hand:
            EARNED.require(now.running == Settings("none", ""), f"exit 0, and {name} runs {now.running}")
        if not worked_on and playbook == "rollback":
            return  # it promises nothing about a node on which there is nothing to undo
        EARNED.require(now.running, f"exit 0, and the kubelet of {name} is down")
        if playbook != "repair" or worked_on:
            asked = now.running._replace(**{key: variables[key] for key in Settings._fields if key in variables})
            if playbook == "rollback" and name not in self.disturbed and variables.get("rollback") != "original":
                # After a run that was cut off before its change, it only releases the node.
                asked = self.first.nodes[name].running if name not in self.written else self.ledger.way_back.get(name)
                asked = asked if asked and name not in self.ledger.damaged else now.running
            EARNED.require(now.running == asked, f"exit 0, and {name} runs {now.running}, not {asked}")
        if not worked_on:
            return
        EARNED.require(now.ready or playbook == "repair", f"exit 0, and {name} is not Ready")
        started = self.world.next_start(name)
        EARNED.require(started == now.running, f"exit 0, and {name} runs {now.running} but restarts with {started}")
        self.ledger.damaged.discard(name)

    def _judge_audit(self, told, findings):
        for name, node in told.items():
            predicted, running = node["starts"].get("now"), self.view.nodes[name].running
            if predicted is None or name in self.disturbed:
                continue
            started = self.world.next_start(name)
            TRUE_REPORT.require(predicted == bool(started), f"audit says starts={predicted} of {name}")
            if running and started:
                warned = _says(findings, "restart_pending", node)
                TRUE_REPORT.require(
                    warned == (started != running), f"{name} runs {running}, restarts with {started}: {findings}"
                )

    def _remember_the_way_back(self, rc, told):
        for name in self.written | self.disturbed:
            self.ledger.way_back.pop(name, None)
            was = self.first.nodes[name]
            plain = rc == 0 and self.command.playbook in ("rollout", "node") and name not in self.disturbed
            edited = any(events.OTHER_RESERVATION in text for text in was.files.values())  # not what it ran with
            if plain and was.running and not (was.marked or edited):
                self.ledger.way_back[name] = was.running


def _says(findings, code, told):
    name = told["node"] or told["host"]
    return any((each["code"], each["node"]) == (code, name) and each["severity"] != "info" for each in findings)


def _count(line, node):
    return sum(text.count(line) for text in node.files.values())
