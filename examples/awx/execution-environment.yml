---
# First put the collection's archive beside this file: ansible-galaxy collection build --output-path examples/awx
version: 3
images:
  base_image:
    name: rockylinux/rockylinux:9
dependencies:
  python_interpreter:
    package_system: python3.12
    python_path: /usr/bin/python3.12
  ansible_core:
    package_pip: ansible-core~=2.19.0  # nodes with Python 2.7 or 3.6 need ~=2.16.0
  ansible_runner:
    package_pip: ansible-runner
  system:
    - openssh-clients
  # ansible-builder takes the Python packages from the collection's requirements.txt.
  galaxy:
    collections:
      - name: nodeops-cpu_manager-0.2.0.tar.gz
        type: file
additional_build_files:
  - src: nodeops-cpu_manager-0.2.0.tar.gz
    dest: archives
additional_build_steps:
  prepend_galaxy:
    - COPY _build/archives/ /build/
