---
galaxy_info:
  author: The nodeops.cpu_manager maintainers
  description: Predict, drain, change, verify and release the current host, in a play of your own
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
