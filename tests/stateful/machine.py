"""The state machine: which sequences are drawn."""

from collections import Counter
from dataclasses import dataclass, field
from random import Random

import hypothesis
from hypothesis import HealthCheck, Phase
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from tests.lab.faults.holds import TRANSACTION_STEPS

from . import events
from .events import Event
from .player import STATIC, Player
from .world import Command

# What stands twice is drawn twice as often. Most things happen to the first node, so that they meet.
PLAYBOOKS = (
    "rollout",
    "rollout",
    "rollout",
    "again",
    "again",
    "rollback",
    "rollback",
    "repair",
    "node",
    "reboot",
    "audit",
)
SETTINGS = (STATIC, {**STATIC, "reserved_cpus": "1"}, {"policy": "none"}, {"reserved_cpus": "1"})
OPTIONS = ({}, {}, {}, {}, {"drain": False}, {"max_unavailable": 2}, {"max_nodes": 1})
HOST_COUNTS = (1, 1, 1, 1, 2, 3)
NODES = (0, 0, 0, 0, 1, 2)
KINDS_IN_A_RUN = (*events.AT_ANY_TIME, *events.IN_A_RUN, "kill", "kill", "kill")
_WAVE = ("surveyed", "locked", "drained", "applied", "verified", "inspected", "uncordoned", "rechecked", "released")
POINTS = {"audit": ("released",), "repair": ("drained", "released"), "reboot": (*_WAVE, "rebooting", "rebooted")}
# A killed controller meets these on every layout; the fault matrix has the others.
IN_THE_TRANSACTION = [step for step in TRANSACTION_STEPS if step in ("prepared", "written", "watching")]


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
        self.player = self.last = None
        self.is_sound = False
        self.drawn = []

    @initialize(number=st.integers(0, 2**32))
    def begin(self, number):
        if number in self.tally.sequences or len(self.tally.sequences) == self.tally.wanted:
            return  # Hypothesis repeats numbers, so it is asked for more than are wanted
        self.number = number
        random = self.random = Random(f"{self.seed}/{number}")
        converted = random.random() < 0.4
        self.player = Player(self.new_world(converted), self.tally.counts)
        self.player.story.append(f"The first node has {'had a rollout' if converted else 'never been changed'}.")
        self.drawn.append(converted)

    @rule()
    def operate(self):
        if self.player is None:
            return
        self.is_sound = False
        random, player = self.random, self.player
        command = self.last = self._command()
        before = [Event(random.choice([*events.AT_ANY_TIME]), random.choice(NODES)) for _ in range(self._few(0, 0, 1))]
        if command.playbook == "repair":  # it has work only where a kubelet is down
            before.append(Event(random.choice(["crash_loop", "stop_kubelet"])))
        meanwhile = [self._interruption(command) for _ in range(self._few(0, 1, 1, 1, 2, 2))]
        if full := [event for event in meanwhile if event.kind == "disk_full"]:  # nobody else can write there either
            meanwhile = [
                full[0],
                *(e for e in meanwhile if e.kind not in ("disk_full", *events.EDITS, *events.ON_A_KUBELET)),
            ]
        mends = len(self.drawn) > 1 and random.random() < 0.15
        self.drawn.append(str((mends, before, command, meanwhile)))

        if mends:
            player.mend()
        for event in before:
            player.cause(event)
        player.run(command, meanwhile)
        self.is_sound = True

    def teardown(self):
        if self.player is None:
            return
        try:
            if self.is_sound:
                self.player.converge()
                self.tally.sequences[self.number] = tuple(self.drawn)
        finally:
            self.on_end("\n".join(self.player.story))

    def _few(self, *counts):
        return self.random.choice(counts)

    def _command(self):
        random, playbook = self.random, self.random.choice(PLAYBOOKS)
        if playbook == "again" and self.last:
            return self.last
        playbook = playbook.replace("again", "rollout")
        variables = dict(random.choice(OPTIONS))
        if playbook in ("rollout", "node") or (playbook != "rollback" and random.random() < 0.5):
            variables.update(random.choice(SETTINGS))
        if playbook == "reboot":
            variables["allow_reboot"] = True
        hosts = list(self.player.world.names[: random.choice(HOST_COUNTS)])
        return Command(playbook, hosts, variables, check=playbook == "rollout" and random.random() < 0.05)

    def _interruption(self, command):
        random, kind = self.random, self.random.choice(KINDS_IN_A_RUN)
        if kind == "kill" and command.playbook in ("rollout", "rollback", "repair") and random.random() < 0.25:
            return Event(kind, point=random.choice(IN_THE_TRANSACTION))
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
