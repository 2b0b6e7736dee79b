---
namespace: nodeops
name: cpu_manager
version: 0.2.0
readme: README.md
authors:
  - The nodeops.cpu_manager maintainers
description: Change the kubelet's CPU manager settings across a fleet without breaking a node
license:
  - GPL-3.0-or-later
tags:
  - infrastructure
  - linux
  - kubernetes
  - kubelet
  - openshift
repository: ""  # Galaxy needs this before a release
dependencies: {}
build_ignore:
  # Galaxy's importer reads .ansible-lint, and no pattern can make an exception. These four leave only ".an*nt".
  - .[!a]*
  - .a[!n]*
  - .*[!t]
  - .*[!n]t
  - "*.tar.gz"
  - "*/__pycache__"
  - Makefile
  - benchmarks
  - changelogs/.*
  - changelogs/fragments
  - conftest.py
  - molecule
  - pyproject.toml
  - requirements
  - tests
  - tools
