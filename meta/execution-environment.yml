---
# What ansible-builder installs for this collection. The nodes need nothing but Python.
version: 1
dependencies:
  python: requirements.txt
