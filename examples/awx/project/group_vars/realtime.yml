---
# For the inventory's group `realtime`. Set here only what no survey asks: an answer outranks this file.
cpu_manager_settings:
  topologyManagerPolicy: single-numa-node
