---
cpu_manager_policy: static
cpu_manager_reserved_cpus: "0"
