#!/bin/sh
# Stand-in for entrypoint.sh of rancher/rke-tools v0.1.111: what it prints, and the flags that it adds.
# It unmounts nothing, and starts no cri-dockerd, for which the real one sleeps 10 seconds.
set -x

# The real one asks EC2 for the name.
case "$*" in
*hostname-override*) ;;
*) set -- "$@" "--hostname-override=$(cat /opt/rke-tools/instance-name)" ;;
esac

# Several lines for each mount of a busy node.
for number in $(seq 250); do
    mount=/var/lib/docker/overlay2/$number/merged
    [ "$mount" != /run/nscd ] && : umount "$mount"
done

# The registries' passwords are traced encoded, and printed in the clear without a line end.
if [ -n "$RKE_KUBELET_DOCKER_CONFIG" ]; then
    echo "$RKE_KUBELET_DOCKER_CONFIG" | base64 -d | tee "$RKE_KUBELET_DOCKER_FILE"
fi

exec "$@" --cgroup-driver=cgroupfs
