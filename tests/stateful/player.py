"""Plays commands and events in a world, under the oracle's eyes."""

import contextlib
from collections import Counter

from . import events
from .oracle import MOVING_WORLD, RESUMES, Ledger, Watch
from .world import KILLED, Command, Kill

STATIC = {"policy": "static", "reserved_cpus": "0"}
_PATIENT = {"verify_timeout": 180, "drain_timeout": 180}


class Player:
    def __init__(self, world, tally):
        """`tally` counts what has really happened: a run may end before it gets to an event's point."""
        self.world, self.tally, self.ledger = world, tally, Ledger()
        self.story = []

    def name_of(self, number):
        return self.world.names[number % len(self.world.names)]

    def cause(self, event):
        name = self.name_of(event.node)
        self._tell(event, name)
        self.ledger.note_event(event.kind, name, self.world.view())
        events.AT_ANY_TIME[event.kind](self.world, name)

    def run(self, command, meanwhile=()):
        """Returns the exit code."""
        self.story.append(str(command))
        watch, passed = Watch(self.world, self.ledger, command), Counter()
        pause_in = next((event.point for event in meanwhile if event.point in events.INSIDE_A_TASK), None)

        def on_pause(task):
            if task == pause_in:
                self._tell(events.Event("kill", point=task), command.hosts[0])
                raise Kill
            watch.after_task()
            for_one_task.close()
            point = events.POINT_BEFORE.get(task)
            for event in meanwhile:
                if point and (event.point, event.wave) == (point, passed[point]):
                    self._interrupt(event, watch, for_one_task if event.kind == "api_blip" else for_the_run)
            passed[point] += 1

        with contextlib.ExitStack() as for_the_run, contextlib.ExitStack() as for_one_task:
            rc, report = self.world.run(command, on_pause, pause_in)
            watch.after_task()
        self.story.append(f"  exit {rc}{_summary(report)}")
        self.tally[f"{command.playbook}: {({0: 'succeeded', KILLED: 'killed'}).get(rc, 'failed')}"] += 1
        watch.judge(rc, report)
        return rc

    def _interrupt(self, event, watch, faults):
        name, kind = self.name_of(event.node), event.kind
        if kind in events.AT_ANY_TIME:
            self.cause(event)
        else:
            self._tell(event, name)
        if kind == "kill":
            raise Kill
        if kind in ("api_lost", "api_blip"):
            faults.enter_context(self.world.api_lost())
        if kind == "disk_full":
            faults.enter_context(self.world.disk_full(name))
        if kind == "stop":
            watch.after_stop(*self.world.run(Command("stop", [name], {}), lambda task: None, None), event.point)
        if kind in ("second_run", "take_over"):
            self._second_run(name, watch, take_over=kind == "take_over")
        watch.after_event(kind, name, event.point)

    def _second_run(self, name, first, take_over):
        before = self.world.view()
        self.run(Command("rollout", [name], {**STATIC, "reserved_cpus": "2", "take_over_lock": take_over}))
        if before.lock and before.lock == first.own_lock and not take_over:
            was, now = before.nodes[name], self.world.view().nodes[name]
            same = (was.files, was.cordoned, was.marked) == (now.files, now.cordoned, now.marked)
            MOVING_WORLD.require(same, f"a second run has touched {name} under the lock of the first")

    def mend(self):
        """Others take back what they broke. Our own damage stays."""
        self.story.append("mend")
        self.world.set_web_broken(False)
        self.world.set_agent_broken(False)
        for name, node in self.world.view().nodes.items():
            events.take_back_fatal_edit(self.world, name)
            if name in self.ledger.foreign_cordons:
                self.world.set_cordon(name, False)
            if not node.running:
                self.world.start_kubelet(name)
        self.ledger.foreign_cordons.clear()
        self.world.settle()

    def converge(self):
        """A product that refuses everything breaks no rule, so what a run has left unfinished must be finished."""
        if not any(node.marked for node in self.world.view().nodes.values()):
            return
        self.mend()
        if down := [name for name, node in self.world.view().nodes.items() if not node.running]:
            RESUMES.require(self.run(Command("repair", down, {})) == 0, "repair fails once every cause is gone")
            self.world.settle()
        marked = [name for name, node in self.world.view().nodes.items() if node.marked]
        RESUMES.require(
            self.run(Command("rollout", marked, {**STATIC, **_PATIENT})) == 0,
            "a rollout fails once every cause is gone",
        )

    def _tell(self, event, name):
        self.story.append(f"  at {event.point}: {event.kind} {name}" if event.point else f"{event.kind} {name}")
        self.tally[f"event {event.kind}"] += 1
        self.tally[f"point {event.point or 'between runs'}"] += 1


def _summary(report):
    if not report:
        return ""
    statuses = {node["host"]: node["status"] for node in report["nodes"]}
    errors = [f"\n    {each['code']}: {each['message']}" for each in report["findings"] if each["severity"] == "error"]
    return f" {statuses} {sorted({each['code'] for each in report['findings']})}{''.join(errors)}"
