---
galaxy_info:
  author: The nodeops.cpu_manager maintainers
  description: Print and store the report of a run
  license: GPL-3.0-or-later
  min_ansible_version: "2.16"
allow_duplicates: true
