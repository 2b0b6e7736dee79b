---
# These are for the whole run, so every host must have the same values.
cpu_manager_kubeconfig_host: cp1.example.com
cpu_manager_max_unavailable: 25%
