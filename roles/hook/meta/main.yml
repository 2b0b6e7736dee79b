---
galaxy_info:
  author: The nodeops.cpu_manager maintainers
  description: Run a task file of yours for the roles drain and verify
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
