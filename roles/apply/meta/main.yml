---
galaxy_info:
  author: The nodeops.cpu_manager maintainers
  description: Change and restart the kubelet as one transaction
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
