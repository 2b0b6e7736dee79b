"""Options of the modules that may create a file."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  mode:
    description:
      - The permissions of a file that is created, such as V(0600) or V(u=rw,g=r,o=). Quote an octal number.
      - Without it, a new file gets V(0644).
    type: raw
    version_added: 0.2.0
  owner:
    description: The name or id of the user who owns a file that is created.
    type: str
    version_added: 0.2.0
  group:
    description: The name or id of the group that owns a file that is created.
    type: str
    version_added: 0.2.0
"""
