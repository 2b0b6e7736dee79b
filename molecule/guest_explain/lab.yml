---
guest: true
nodes:
  - name: guest
    guest: true
    config:
      cpuManagerPolicy: static
      reservedSystemCPUs: 0-1
      featureGates: {DisableCPUQuotaWithExclusiveCPUs: false}  # as before 1.33
