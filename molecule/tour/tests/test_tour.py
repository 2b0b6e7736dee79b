"""Runs docs/walk-through.md: writes its files, types its commands, and finds each line that it shows in the output."""

import re
import subprocess

from tests.lab import workloads
from tests.lab.places import CHECKOUT

PAGE = (CHECKOUT / "docs/walk-through.md").read_text()
# What the scheduler and the clock decide.
VARYING = re.compile(r"\d+ pods? to move, .*|on tour-w\d|about .* left|^[w\d, ]+: \d+ threads.* interrupts?")


def steady(line):
    return " ".join(VARYING.sub("*", line).split())


def in_shop(item):
    return {**item, "metadata": {**item["metadata"], "namespace": "shop"}}


def test_every_command_prints_what_the_page_shows(site):
    site.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}})
    shop = [
        workloads.stateful_set("db", cpu=2, guaranteed=True),
        workloads.stateful_set("cache", cpu="1500m", guaranteed=True),
        workloads.deployment("web", 3, cpu="500m"),
        workloads.budget("web", min_available=2),
    ]
    site.apply(map(in_shop, shop), wait=True)
    environment = {**site.environment(), "ANSIBLE_NOCOLOR": "1"}
    typed = []
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if language == "yaml":
            (site.directory / block.partition("\n")[0].removeprefix("# ")).write_text(block)
            continue
        command, *shown = block.replace("\\\n", "").splitlines()
        typed.append(command.removeprefix("$ "))
        done = subprocess.run(
            typed[-1],
            shell=True,
            cwd=site.directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        print(command, done.stdout, done.stderr, sep="\n")
        printed = set(map(steady, done.stdout.splitlines()))
        assert done.returncode == 0 and shown
        assert [line for line in shown if line != "..." and steady(line) not in printed] == []

    assert re.findall(r"cpu_manager\.(\w+)", " ".join(typed)) == ["audit", *["rollout"] * 3, "explain", "rollback"]
    assert {node.live_config()["cpuManagerPolicy"] for node in site.nodes} == {"none"}
