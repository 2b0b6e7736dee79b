"""Use the lab by hand, or run molecule scenarios in it."""

import argparse
import os
import subprocess
import sys
import time

from . import linux, parts, places, scenarios, tickets
from .errors import LabError
from .site import Site
from .waiting import wait_until

LEAVE = "leave"  # a file by which `down` tells the holder of a site to let go


def up(options: argparse.Namespace) -> int:
    scenario = scenarios.Scenario.load(options.scenario) if options.scenario else _workers(options)
    site = Site(options.site, options.alone or scenario.alone)
    if (site.directory / "site.json").exists() and linux.is_held(places.KEEPER_LOCK):
        raise LabError(f"The site {site.name} is up already.")
    parts.check_host()
    command = [sys.executable, "-m", "tests.lab", "hold", "--site", site.name]
    command += ["--alone"] * site.alone + ["--guest"] * (options.guest or scenario.guest)
    command += ["--kubernetes", scenario.kubernetes] if scenario.kubernetes else []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    holder = subprocess.Popen(command, cwd=places.CHECKOUT, start_new_session=True, text=True, **pipes)
    if not holder.stdout.readline():
        return 1
    scenario.furnish(Site.open(site.directory))
    print("stay", file=holder.stdin, flush=True)
    print(f"The site {site.name} is up, with its inventory and kubeconfig in {site.directory}. Try:")
    print(f"  {sys.executable} -m tests.lab exec --site {site.name} -- kubectl get nodes")
    return 0


def _workers(options: argparse.Namespace) -> scenarios.Scenario:
    defaults = {name: getattr(options, name) for name in ("topology", "kubelet", "layout", "guest")}
    names = [f"w{number + 1}" for number in range(options.nodes)]
    return scenarios.Scenario(options.site, names, {k: v for k, v in defaults.items() if v})


def hold(options: argparse.Namespace) -> int:
    """Keep a site open on behalf of `up`, unless that dies before it is done."""
    with Site(options.site, options.alone, options.guest, options.kubernetes) as site:
        (site.directory / "by-hand").touch()
        print("open", flush=True)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # or whoever reads from `up` would wait
        if sys.stdin.readline():
            while not (site.directory / LEAVE).exists() and linux.is_held(places.KEEPER_LOCK):
                time.sleep(0.2)
    return 0


def down(options: argparse.Namespace) -> int:
    directory = Site(options.site).directory
    if not (directory / "by-hand").exists() or not linux.is_held(places.KEEPER_LOCK):
        print(f"No site {options.site} was left up.")
        return 0
    (directory / LEAVE).touch()
    wait_until(lambda: not (directory / LEAVE).exists(), "the site to close")
    return 0


def status(_options: argparse.Namespace) -> int:
    parts.check_host()
    with tickets.locked_queue() as queue:
        for ticket in (ticket for ticket in queue if ticket.site):
            state = "waiting" if ticket.waits_for(queue) else "open"
            print(f"{ticket.site}: {state}{', alone' if ticket.alone else ''}")
    return 0


def execute(options: argparse.Namespace) -> int:
    site = Site.open(Site(options.site).directory)
    environment = {**site.environment(), "KUBECONFIG": str(site.kubeconfig)}
    with site.network():
        try:
            os.execvpe(options.command[0], options.command, environment)
        except OSError as error:
            raise LabError(f"Cannot run {options.command[0]}: {error.strerror}.") from None


def scenario(options: argparse.Namespace) -> int:
    chosen = [scenarios.Scenario.load(name) for name in options.names] or scenarios.every(options.guest)
    if not chosen:
        raise LabError("There is no such scenario.")
    pytest_arguments = [*(["-k", options.k] if options.k else []), *(["-x"] if options.x else [])]
    return 0 if scenarios.run_all(chosen, options.jobs, pytest_arguments) else 1


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, handler, site: bool = True, **text: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, **text)
        command.set_defaults(handler=handler)
        if site:
            command.add_argument("--site", default=os.path.basename(os.environ.get("LAB_SITE", "lab")))
        return command

    command = add("up", up, help="open a site that stays")
    command.add_argument("--nodes", type=int, default=3)
    command.add_argument("--topology", help="SOCKETSxCORESxTHREADS")
    command.add_argument("--kubelet", help="version")
    command.add_argument("--layout")
    command.add_argument("--guest", action="store_true", help="QEMU guests instead of sandboxes")
    command.add_argument("--alone", action="store_true")
    command.add_argument("--scenario", help="take the nodes and workloads of this scenario")
    command = add("hold", hold)
    command.add_argument("--alone", action="store_true")
    command.add_argument("--guest", action="store_true")
    command.add_argument("--kubernetes")
    add("down", down, help="close it")
    add("status", status, site=False, help="list the sites that are open or waiting")
    add("exec", execute, help="run a command in the lab's network").add_argument("command", nargs="+")
    command = add("scenario", scenario, site=False, help="run molecule scenarios")
    command.add_argument("names", nargs="*", help="by default all that need no guest and are not slow")
    command.add_argument("--guest", action="store_true", help="all that need a guest")
    command.add_argument("--jobs", type=int, default=2)
    command.add_argument("-k", help="pytest's: only the tests that match")
    command.add_argument("-x", action="store_true", help="pytest's: stop at the first failure")
    return top


if __name__ == "__main__":
    arguments = parser().parse_args()
    try:
        sys.exit(arguments.handler(arguments))
    except LabError as error:
        sys.exit(f"lab: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
