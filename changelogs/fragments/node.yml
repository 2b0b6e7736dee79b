---
bugfixes:
  - A variable of your own with the prefix ``cpu_manager_``, such as a registered ``cpu_manager_state``, is no longer
    refused. Near misses of our variables and of kubelet settings still are.
