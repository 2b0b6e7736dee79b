"""The state machine: which sequences are drawn."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field, replace
from random import Random

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from . import events
from .events import Event
from .player import STATIC, Player
from .world import FAILING_HOOK, PASSING_HOOK, Command

# What stands twice is drawn twice as often. Most things happen to the first node, so that they meet.
PLAYBOOKS = (
    "rollout",
    "rollout",
    "rollout",
    "rollout",
    "rollback",
    "rollback",
    "repair",
    "node",
    "reboot",
    "audit",
)
SETTINGS = (STATIC, {**STATIC, "reserved_cpus": "1"}, {"policy": "none"}, {"reserved_cpus": "1"})
_NO_CHANGE = {True: STATIC, False: {"policy": "none"}}
OPTIONS = ({}, {}, {}, {}, {"drain": False}, {"max_unavailable": 2}, {"max_nodes": 1})
CONTROLS = (
    {"deadline": "0s"},
    {"soak_seconds": 2},
    {"skip_blocked": True},
    {"refuse_on": "warning"},
    {"before_drain_tasks": FAILING_HOOK},
    {"before_uncordon_tasks": FAILING_HOOK},
    {f"{hook}_tasks": PASSING_HOOK for hook in ("before_drain", "before_uncordon", "after_release")},
)
HOST_COUNTS = (1, 1, 1, 1, 2, 3)
NODES = (0, 0, 0, 0, 1, 2)
KINDS_IN_A_RUN = (*events.AT_ANY_TIME, *events.IN_A_RUN, "kill", "kill", "kill")
_WAVE = ("surveyed", "locked", "drained", "applied", "verified", "inspected", "uncordoned", "rechecked", "released")
POINTS = {"audit": ("released",), "repair": ("drained", "released"), "reboot": (*_WAVE, "rebooting", "rebooted")}


@dataclass
class Tally:
    wanted: int
    counts: Counter = field(default_factory=Counter)
    sequences: dict = field(default_factory=dict)  # by their numbers, those that were played to their end

    def __str__(self):
        lines = [f"{len(self.sequences)} sequences, {len(set(self.sequences.values()))} distinct"]
        return "\n".join([*lines, *(f"{count:7} {what}" for what, count in sorted(self.counts.items()))])


class Fleet(RuleBasedStateMachine):
    """Hypothesis draws a number for each sequence, and the choices follow from that.

    Drawn one by one they would favour the simplest values, which a few dozen sequences on real nodes cannot afford.
    """

    def __init__(self, new_world, tally, seed, on_end):
        super().__init__()
        self.new_world, self.tally, self.seed, self.on_end = new_world, tally, seed, on_end
        self.player = self.unfinished = None
        self.has_failed = False
        self.drawn = []

    @initialize(number=st.integers(0, 2**32))
    def begin(self, number):
        if number in self.tally.sequences or len(self.tally.sequences) == self.tally.wanted:
            return  # Hypothesis repeats numbers, so it is asked for more than are wanted
        self.number = number
        random = self.random = Random(f"{self.seed}/{number}")
        self.operator = Random(f"{self.seed}/{number}/controls")
        converted = self.converted = random.random() < 0.4
        self.player = Player(self.new_world(converted), self.tally.counts)
        self.player.story.append(f"The first node has {'had a rollout' if converted else 'never been changed'}.")
        self.drawn.append(converted)

    @rule()
    def operate(self):
        if self.player is None:
            return
        random, player = self.random, self.player
        command = self._command()
        before = [Event(random.choice([*events.AT_ANY_TIME]), random.choice(NODES)) for _ in range(self._few(0, 0, 1))]
        if len(self.drawn) == 1 and random.random() < 0.15:  # evicted pods then have nowhere else to go
            before += [Event("cordon", number) for number in range(1, len(player.world.names))]
        if command.playbook == "repair":  # it has work only where a kubelet is down
            before.append(Event(random.choice(["crash_loop", "stop_kubelet"])))
        meanwhile = [self._interruption(command) for _ in range(self._few(0, 1, 1, 2, 2))]
        if len(meanwhile) == 2 and meanwhile[0].point in events.TASKS_AFTER and random.random() < 0.5:
            meanwhile[1] = replace(meanwhile[0], kind=meanwhile[1].kind)  # two things at once
        if full := [event for event in meanwhile if event.kind == "disk_full"]:  # nobody else can write there either
            meanwhile = [
                full[0],
                *(e for e in meanwhile if e.kind not in ("disk_full", *events.EDITS, *events.ON_A_KUBELET)),
            ]
        command, meanwhile = self._with_controls(command, meanwhile)
        mends = len(self.drawn) > 1 and random.random() < 0.15
        self.drawn.append(str((mends, before, command, meanwhile)))

        with self._telling_failure():
            if mends:
                player.mend()
            for event in before:
                player.cause(event)
            self.unfinished = command if player.run(command, meanwhile) != 0 else None

    def teardown(self):
        if self.player is None or self.has_failed:
            return
        with self._telling_failure():
            self.player.converge()
        self.tally.sequences[self.number] = tuple(self.drawn)
        self.on_end("\n".join(self.player.story))

    @contextlib.contextmanager
    def _telling_failure(self):
        try:
            yield
        except Exception as error:
            self.has_failed = True
            self.on_end("\n".join([*self.player.story, f"FAILED: {error!r}"]))
            raise

    def _few(self, *counts):
        return self.random.choice(counts)

    def _command(self):
        random, playbook = self.random, self.random.choice(PLAYBOOKS)
        if self.unfinished and random.random() < 0.5:
            return self.unfinished
        changes = [each for each in SETTINGS if each != _NO_CHANGE[self.converted]]  # the first run has work
        variables = dict(random.choice(OPTIONS))
        if playbook in ("rollout", "node") or (playbook != "rollback" and random.random() < 0.5):
            variables.update(random.choice(SETTINGS if len(self.drawn) > 1 else changes))
        if playbook == "reboot":
            variables["allow_reboot"] = True
        hosts = list(self.player.world.names[: random.choice(HOST_COUNTS)])
        return Command(playbook, hosts, variables, check=playbook == "rollout" and random.random() < 0.05)

    def _with_controls(self, command, meanwhile):
        random, variables = self.operator, dict(command.variables)
        if command.playbook in ("audit", "repair") or command == self.unfinished or random.random() < 0.6:
            return command, meanwhile
        for controls in random.sample(CONTROLS, random.choice((0, 1, 1, 2))):
            variables.update(controls)
        if command.playbook == "rollback":
            variables["rollback"] = random.choice(("each", "last", "original"))
        if command.playbook != "node" and random.random() < 0.3:
            variables["canary"] = random.choice(command.hosts)
        if command.playbook != "node" and random.random() < 0.3:
            meanwhile = [Event("stop", point=random.choice(_WAVE[1:-1])), *meanwhile]
        self.tally.counts.update(f"control {name}" for name in variables.keys() - command.variables.keys())
        return replace(command, variables=variables), meanwhile

    def _interruption(self, command):
        random, kind = self.random, self.random.choice(KINDS_IN_A_RUN)
        if kind == "kill" and command.playbook in ("rollout", "rollback", "repair") and random.random() < 0.25:
            return Event(kind, point=random.choice(events.INSIDE_A_TASK))
        point = random.choice(POINTS.get(command.playbook, _WAVE))
        wave = 0 if point in ("surveyed", "released") else random.randrange(min(len(command.hosts), 2))
        return Event(kind, random.choice(NODES if len(command.hosts) == 1 else (0, 1, 2)), point, wave)


def play(new_world, sequences, runs, seed, on_end=hypothesis.note):
    """`new_world(converted)` gives a healthy world. If `converted`, its first node has had a rollout of `STATIC`.

    `on_end` gets the story of each sequence.
    """
    tally = Tally(sequences)
    settings = hypothesis.settings(
        max_examples=20 + 3 * sequences,
        stateful_step_count=1 + runs,
        phases=[Phase.generate],
        derandomize=False,
        database=None,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(hypothesis.seed(seed)(lambda: Fleet(new_world, tally, seed, on_end)), settings=settings)
    return tally
