---
bugfixes:
  - playbooks - a running kubelet is not rolled back, or repaired after a reboot, on a node that someone has uncordoned
    or by a run that has lost its lock.
  - playbooks - a run fails while pods that it has evicted wait for a node that someone else has cordoned.
  - playbooks - a resumed run restarts a kubelet whose settings were edited after it had started.
  - repair - does not restart a kubelet that has come up since it was found down.
  - reboot - fails if the kubelet's settings are edited between its start and our first look.
