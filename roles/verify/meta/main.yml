---
galaxy_info:
  author: The nodeops.cpu_manager maintainers
  description: Prove a restarted kubelet and its pods, and release the node
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
