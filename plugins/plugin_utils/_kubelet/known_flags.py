"""Every flag of upstream's Linux kubelet, by minor version.

1.21 to 1.25 and 1.29 to 1.34 are from real kubelets, hidden flags included. The other versions are from source.
"""

from __future__ import annotations

from .gates import NEVER

# The key is the first minor version that has these flags, and the first that no longer has them.
_FLAGS_BY_LIFETIME = {
    (9, NEVER): """
        address anonymous-auth authentication-token-webhook authentication-token-webhook-cache-ttl authorization-mode
        authorization-webhook-cache-authorized-ttl authorization-webhook-cache-unauthorized-ttl bootstrap-kubeconfig
        cert-dir cgroup-driver cgroup-root cgroups-per-qos client-ca-file cloud-provider cluster-dns cluster-domain
        config container-log-max-files container-log-max-size container-runtime-endpoint contention-profiling
        cpu-cfs-quota cpu-manager-policy cpu-manager-reconcile-period enable-controller-attach-detach
        enable-debugging-handlers enable-server enforce-node-allocatable event-burst event-qps eviction-hard
        eviction-max-pod-grace-period eviction-minimum-reclaim eviction-pressure-transition-period eviction-soft
        eviction-soft-grace-period exit-on-lock-contention experimental-allocatable-ignore-eviction
        experimental-mounter-path fail-swap-on feature-gates file-check-frequency h hairpin-mode healthz-bind-address
        healthz-port help hostname-override housekeeping-interval http-check-frequency image-gc-high-threshold
        image-gc-low-threshold image-service-endpoint kube-api-burst kube-api-content-type kube-api-qps kube-reserved
        kube-reserved-cgroup kubeconfig kubelet-cgroups lock-file log-flush-frequency make-iptables-util-chains
        manifest-url manifest-url-header max-open-files max-pods maximum-dead-containers
        maximum-dead-containers-per-container minimum-container-ttl-duration minimum-image-ttl-duration node-ip
        node-labels node-status-update-frequency oom-score-adj pod-cidr pod-manifest-path pod-max-pids pods-per-core
        port protect-kernel-defaults provider-id read-only-port register-node register-with-taints registry-burst
        registry-qps resolv-conf root-dir rotate-certificates runonce runtime-cgroups runtime-request-timeout
        serialize-image-pulls streaming-connection-idle-timeout sync-frequency system-cgroups system-reserved
        system-reserved-cgroup tls-cert-file tls-cipher-suites tls-min-version tls-private-key-file v version vmodule
        volume-plugin-dir volume-stats-agg-period
    """,
    (11, NEVER): "allowed-unsafe-sysctls node-status-max-images qos-reserved",
    (12, NEVER): "cpu-cfs-quota-period rotate-server-certificates",
    (16, NEVER): "topology-manager-policy",
    (17, NEVER): "reserved-cpus",
    (19, NEVER): "kernel-memcg-notification logging-format",
    (20, NEVER): "image-credential-provider-bin-dir image-credential-provider-config topology-manager-scope",
    (21, NEVER): "memory-manager-policy reserved-memory",
    (22, NEVER): "cpu-manager-policy-options seccomp-default",
    (23, NEVER): "log-json-info-buffer-size log-json-split-stream",
    (25, NEVER): "local-storage-capacity-isolation",
    (26, NEVER): "topology-manager-policy-options",
    (28, NEVER): "config-dir",
    (30, NEVER): "log-text-info-buffer-size log-text-split-stream",
    (31, NEVER): "fail-cgroupv1",
    (9, 10): "init-config-dir require-kubeconfig",
    (9, 11): """
        enable-custom-metrics experimental-allowed-unsafe-sysctls experimental-qos-reserved rkt-api-endpoint rkt-path
        rkt-stage1-image
    """,
    (9, 12): "cadvisor-port docker-disable-shared-pid",
    (9, 13): "google-json-key",
    (9, 14): "experimental-fail-swap-on",
    (9, 15): "allow-privileged host-ipc-sources host-network-sources host-pid-sources",
    (9, 16): "containerized",
    (9, 19): "bootstrap-checkpoint-path experimental-dockershim",
    (15, 21): "enable-cadvisor-json-endpoints",
    (9, 22): "chaos-chance",
    (11, 22): "redirect-container-streaming",
    (9, 23): "experimental-bootstrap-kubeconfig seccomp-profile-root",
    (9, 24): """
        cni-bin-dir cni-conf-dir docker docker-endpoint docker-env-metadata-whitelist docker-only docker-root docker-tls
        docker-tls-ca docker-tls-cert docker-tls-key dynamic-config-dir
        experimental-check-node-capabilities-before-mount experimental-dockershim-root-directory
        image-pull-progress-deadline network-plugin network-plugin-mtu non-masquerade-cidr really-crash-for-testing
    """,
    (16, 24): "cni-cache-dir",
    (20, 24): "experimental-logging-sanitization",
    (9, 25): "experimental-kernel-memcg-notification",
    (9, 26): "alsologtostderr log-backtrace-at log-dir logtostderr stderrthreshold",
    (13, 26): "log-file",
    (15, 26): "log-file-max-size skip-headers skip-log-headers",
    (16, 26): "add-dir-header",
    (20, 26): "one-output",
    (9, 27): "container-runtime master-service-namespace",
    (9, 30): "azure-container-registry-config",
    (9, 31): "iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes",
    (9, 34): "cloud-config register-schedulable",
    (9, 35): "pod-infra-container-image",
    (9, 37): """
        application-metrics-count-limit boot-id-file container-hints containerd enable-load-reader
        event-storage-age-limit event-storage-event-limit global-housekeeping-interval log-cadvisor-usage
        machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host storage-driver-password
        storage-driver-secure storage-driver-table storage-driver-user
    """,
    (20, 37): "containerd-namespace",
}
LIFETIMES = {name: range(*minors) for minors, names in _FLAGS_BY_LIFETIME.items() for name in names.split()}

OPENSHIFT_FLAGS = frozenset({"max-housekeeping-interval"})

# These never take the next argument as their value.
BOOLEAN_FLAGS = frozenset(
    """add-dir-header allow-privileged alsologtostderr anonymous-auth authentication-token-webhook cgroups-per-qos
    containerized contention-profiling cpu-cfs-quota docker-disable-shared-pid docker-only docker-tls
    enable-cadvisor-json-endpoints enable-controller-attach-detach enable-custom-metrics enable-debugging-handlers
    enable-load-reader enable-server exit-on-lock-contention experimental-allocatable-ignore-eviction
    experimental-check-node-capabilities-before-mount experimental-dockershim experimental-fail-swap-on
    experimental-kernel-memcg-notification experimental-logging-sanitization fail-cgroupv1 fail-swap-on h help
    keep-terminated-pod-volumes kernel-memcg-notification local-storage-capacity-isolation log-cadvisor-usage
    log-json-split-stream log-text-split-stream logtostderr make-iptables-util-chains one-output
    protect-kernel-defaults really-crash-for-testing redirect-container-streaming register-node register-schedulable
    require-kubeconfig rotate-certificates rotate-server-certificates runonce seccomp-default serialize-image-pulls
    skip-headers skip-log-headers storage-driver-secure version""".split()  # noqa: SIM905
)
VALUE_FLAGS = frozenset({*LIFETIMES, *OPENSHIFT_FLAGS}) - BOOLEAN_FLAGS


def flags_of(minor: int) -> list[str]:
    return [name for name, lifetime in LIFETIMES.items() if minor in lifetime]
