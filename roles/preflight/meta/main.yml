---
galaxy_info:
  author: The nodeops.cpu_manager maintainers
  description: Predict each kubelet's start and the cluster's capacity, before anything is touched
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
