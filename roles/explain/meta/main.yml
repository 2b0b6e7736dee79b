---
galaxy_info:
  author: The nodeops.cpu_manager maintainers
  description: Say whether pods are pinned, why not, and who else may run on their CPUs
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
