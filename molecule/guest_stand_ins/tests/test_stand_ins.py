"""The same script must print the same under the stand-ins as under real systemd."""

import re

import pytest

PRELUDE = r"""
exec 2>/dev/null
unit() { mkdir -p "$(dirname "/etc/systemd/system/$1")"; cat >"/etc/systemd/system/$1"; }
show() { systemctl show "$1" -p "${2:-LoadState,ActiveState,SubState,Result,NRestarts,MainPID}"; }
await() { for _ in $(seq 300); do [ "$(show "$1" "$2")" = "$2=$3" ] && return; sleep 0.1; done; exit 9; }
try() { "$@"; echo "$* -> $?"; }
log() { name=$1; shift; sleep 1; journalctl -u "$name" --no-pager -o cat "$@"; }
"""
SCRIPTS = {
    "kubelet_unit": r"""
        systemctl show kubelet missing -p Id,LoadState,ActiveState,SubState,MainPID,NRestarts,FragmentPath \
            -p DropInPaths,EnvironmentFiles,NeedDaemonReload,Environment,Restart,UnitFileState
        tr '\0' '\n' </proc/$(systemctl show kubelet -p MainPID --value)/cmdline
        systemctl cat kubelet
        systemctl list-units --no-legend --plain 'kube*.service' | tr -s ' '
        for verb in is-active is-enabled start stop restart reset-failed cat; do try systemctl $verb missing; done
    """,
    "arguments": r"""
        cat >/etc/arguments.env <<'END'
# comment
; comment
BARE=--a=1   --b="2 3" # not a comment
  SPACED = "x y"
DOUBLE="--c=\"4\" \
--d=\$5 \n"
SINGLE='one
two \ $BARE'
JOINED="a" 'b' c
CONTINUED=first \
second
export EXPORTED=no
OVERRIDDEN=file
no equals sign
END
        unit arguments.service <<'END'
[Service]
Type=oneshot
Environment=DROPPED=yes
Environment=
Environment="QUOTED=p q" OVERRIDDEN=unit INNER='r s' NAME=%n PERCENT=5%%
EnvironmentFile=-/etc/absent
EnvironmentFile=/etc/arguments.env
StandardError=journal
ExecStart=/bin/sh -c 'printf "<%%s>\\n" "$$@" >/run/arguments' - $BARE ${BARE} $SPACED $DOUBLE ${DOUBLE} \
# a comment inside the line
  ${SINGLE} ${JOINED} $CONTINUED $EXPORTED ${EXPORTED} $OVERRIDDEN $DROPPED "$QUOTED" x${INNER}y x$INNER \
  $NAME $PERCENT 'a b' --e="f g" $$literal
END
        try systemctl start arguments
        cat /run/arguments
    """,
    "drop_ins_and_reload": r"""
        printf '[Service]\nExecStart=/bin/sleep 1000\n[Install]\nWantedBy=multi-user.target\n' | unit cached.service
        vendor=/usr/lib/systemd/system/cached.service.d; mkdir $vendor
        for f in 10-a.conf 30-c.conf 40-d.conf.bak; do printf "[Service]\nEnvironment=V=$f\n" >$vendor/$f; done
        printf '[Service]\nEnvironment=E=20\n' | unit cached.service.d/20-b.conf
        printf '[Service]\nEnvironment=E=30\n' | unit cached.service.d/30-c.conf
        state() { show cached DropInPaths,Environment,NeedDaemonReload; }
        try systemctl is-enabled cached; try systemctl enable --now cached; try systemctl is-enabled cached; state
        printf '[Service]\nExecStart=\nExecStart=/bin/sleep 2000\n' | unit cached.service.d/50-new.conf; state
        again() { systemctl restart cached; sleep 3; xargs -0 </proc/$(show cached MainPID | cut -d= -f2)/cmdline; }
        again; systemctl daemon-reload; state; again
        echo >>/etc/systemd/system/cached.service; state
        systemctl disable --now cached; try systemctl is-enabled cached; try systemctl is-active cached
    """,
    "restarts": r"""
        unit looping.service <<'END'
[Unit]
Description=Loops
[Service]
ExecStart=/bin/sh -c 'sleep 1; test -e /run/healthy && exec sleep 1000; echo broken; sleep 0.5; exit 1'
Restart=always
RestartSec=10
StartLimitInterval=0
[Install]
WantedBy=multi-user.target
END
        systemctl enable looping; try systemctl start looping
        await looping SubState auto-restart; show looping; try systemctl is-active looping
        await looping NRestarts 1; await looping SubState auto-restart; log looping -n 20
        try systemctl stop looping; show looping
        touch /run/healthy; try systemctl start --no-block looping; await looping SubState running; show looping
        systemctl kill -s KILL looping; await looping SubState auto-restart; show looping
        await looping SubState running; show looping
        try systemctl restart looping; show looping
        systemctl kill looping; await looping NRestarts 1; await looping SubState running
        try systemctl reset-failed looping; show looping
        try systemctl stop looping; show looping
    """,
    "start_limit": r"""
        printf '[Unit]\nStartLimitIntervalSec=5min\nStartLimitBurst=2\n' | unit limited.service
        printf '[Service]\nExecStart=/bin/false\nRestart=on-failure\n' >>/etc/systemd/system/limited.service
        systemctl start limited; await limited ActiveState failed; show limited
        try systemctl start limited; try systemctl is-failed limited
        try systemctl reset-failed limited; show limited
    """,
    "oneshot_and_bad_units": r"""
        printf '[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=-/bin/false\n' | unit once.service
        printf '[Service]\nType=oneshot\nExecStart=/bin/false\n' | unit fails.service
        printf '[Service]\nExecStart=/bin/true\nExecStart=/bin/true\n' | unit twice.service
        printf '[Service]\nExecStartPre=/bin/false\nExecStart=/bin/sleep 1000\n' | unit pre.service
        printf '[Service]\nEnvironmentFile=/etc/absent\nExecStart=/bin/true\n' | unit no-file.service
        for name in once fails twice pre no-file; do try systemctl start $name; show $name; done
        try systemctl stop once; show once
    """,
    "transient": r"""
        try systemd-run --quiet --unit=job --description=Job /bin/sh -c 'until [ -e /run/go ]; do sleep 0.2; done'
        show job LoadState,ActiveState,SubState,FragmentPath,Description
        try systemd-run --quiet --unit=job /bin/true
        touch /run/go; await job LoadState not-found
        try systemd-run --quiet --unit=job --property=Type=oneshot /bin/false; show job
        try systemd-run --quiet --unit=job /bin/true
        try systemctl reset-failed job; show job
    """,
    "journal": r"""
        unit talks.service <<'END'
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'seq 1 3; sleep 2; date +%%s >/run/middle; seq 4 9; sleep 1'
END
        systemctl start talks; since=@$(cat /run/middle)
        log talks -n 4 | wc -l; log talks -n 4 | grep -x -e 7 -e 9  # systemd may add a line about CPU time
        log talks --since $since; echo; log talks -n 4 --since $since; echo
        log talks -n 100 --since $since; echo; try log nothing -n 5
    """,
    "not_root": r"""
        try sudo -u ops systemctl is-active kubelet
        try sudo -u ops systemctl --no-ask-password daemon-reload
        try sudo -u ops systemd-run --quiet --unit=denied /bin/true
    """,
}


def transcript(node, script: str) -> list[str]:
    text = node.run(PRELUDE + script).stdout
    text = re.sub(r"MainPID=[1-9]\d*", "MainPID=N", text)
    text = re.sub(r"(?<!/usr)/lib/systemd", "/usr/lib/systemd", text)  # Debian 12 names it through the link
    return [line for line in text.splitlines() if not re.search(r"Consumed .* CPU time", line)]


@pytest.mark.parametrize("name", SCRIPTS)
def test_stand_in_agrees_with_systemd(site, name):
    real = transcript(site.node("guest"), SCRIPTS[name])
    assert real
    assert transcript(site.node("sandbox"), SCRIPTS[name]) == real
