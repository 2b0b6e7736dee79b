"""Reading files as text without loss, and replacing them atomically."""

from __future__ import absolute_import, division, print_function

import codecs
import errno
import grp
import hashlib
import os
import pwd
import re
import stat
import sys

from .commands import run
from .errors import NodeError, from_os_error

MYPY = False
if MYPY:
    from typing import Any

MAX_FILE_BYTES = 16 * 1024 * 1024
_ESCAPED_BYTE = re.compile(b"((?<![\\ud800-\\udbff])[\\udc80-\\udcff])".decode("unicode_escape"))


def _escape_byte(error):
    # type: (Any) -> tuple[str, int]
    byte = bytearray(error.object)[error.start]
    return ("\\udc%02x" % byte).encode("ascii").decode("unicode_escape"), error.start + 1


# Python 2 has no surrogateescape.
codecs.register_error("nodeops_escape", _escape_byte)


def decode(content):
    # type: (bytes) -> str
    return content.decode("utf-8", "nodeops_escape")


def encode(text):
    # type: (str) -> bytes
    pieces = _ESCAPED_BYTE.split(text)
    return b"".join(
        bytes(bytearray([ord(piece) - 0xDC00])) if index % 2 else piece.encode("utf-8")
        for index, piece in enumerate(pieces)
    )


def native(path):
    # type: (Any) -> str
    """Python 2 cannot open a non-ASCII unicode path in the C locale."""
    return path if isinstance(path, str) or sys.version_info[0] > 2 else encode(path)  # type: ignore[return-value]


def digest(content):
    # type: (bytes | None) -> str | None
    return None if content is None else hashlib.sha256(content).hexdigest()


def read_bytes(path):
    # type: (str) -> bytes | None
    """The file's content, or None if it does not exist."""
    path = native(path)
    try:
        status = os.stat(path)
        # A unit is masked by a link to /dev/null; any other device or pipe could block for ever.
        if not stat.S_ISREG(status.st_mode) and os.path.realpath(path) != os.devnull:
            raise NodeError("%s is not a regular file." % path, "Correct the path, or replace what is there.")
        with open(path, "rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except (IOError, OSError) as error:
        if error.errno in (errno.ENOENT, errno.ENOTDIR):
            return None
        raise from_os_error(error, path)
    if len(content) > MAX_FILE_BYTES:
        raise NodeError("%s is larger than %d MiB." % (path, MAX_FILE_BYTES >> 20), "Check that it is the right file.")
    return content


def read_kernel_value(path):
    # type: (str) -> str
    """A file of /proc or /sys; empty if it is missing or has just gone."""
    try:
        with open(path, "rb") as stream:
            return decode(stream.read()).strip()
    except (IOError, OSError):
        return ""


def read_end(path, size=128 * 1024):
    # type: (str, int) -> str
    """The end of a log; empty if there is none."""
    try:
        with open(native(path), "rb") as stream:
            stream.seek(max(0, os.fstat(stream.fileno()).st_size - size))
            return stream.read(size).decode("utf-8", "replace")
    except (IOError, OSError):
        return ""


def list_directory(path):
    # type: (str) -> list[str]
    try:
        return sorted(os.listdir(native(path)))
    except OSError:
        return []


def remove(path):
    # type: (str) -> None
    if os.path.lexists(path):
        os.unlink(path)
        sync_directory(os.path.dirname(path))


def sync_directory(path):
    # type: (str) -> None
    descriptor = os.open(path or ".", os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_directories(path, mode=0o755):
    # type: (str, int) -> list[str]
    """Returns the directories that it created, outermost first."""
    if not path or os.path.isdir(path):
        return []
    created = make_directories(os.path.dirname(path), mode)
    os.mkdir(path, mode)
    os.chmod(path, mode)
    sync_directory(os.path.dirname(path))
    return created + [path]


class StagedFile(object):
    """New content, written in full beside its target, so that putting it in place needs only a rename."""

    def __init__(self, path, tag="new"):
        # type: (str, str) -> None
        self.path = os.path.realpath(native(path))  # through symlinks, which stay
        directory, name = os.path.split(self.path)
        # The ending keeps the kubelet, systemd and K3s from reading it as a drop-in.
        self.staged = os.path.join(directory, ".%s.nodeops-%s" % (name, tag))

    def prepare(self, content, mode=0o644, permissions=None):
        # type: (bytes, int, dict[str, Any] | None) -> None
        """`mode` is for a new file only. `permissions` outrank it, and those of the file that is replaced."""
        wanted = resolved(permissions or {})
        if os.path.exists(self.path) and not os.access(self.path, os.W_OK):
            raise NodeError(
                "%s is read-only." % self.path, "Make it writable (`become: true`, mount options, `chattr -i`)."
            )
        try:
            if read_bytes(self.staged) != content:
                remove(self.staged)
                with os.fdopen(os.open(self.staged, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
                    stream.write(content)
                    stream.flush()
                    os.fsync(stream.fileno())
            if os.path.exists(self.path):
                _copy_attributes(self.path, self.staged)
            else:
                os.chmod(self.staged, mode)
            set_permissions(self.staged, wanted)
        except (IOError, OSError) as error:
            self.discard()
            raise from_os_error(error, self.path)

    def commit(self):
        # type: () -> None
        try:
            os.rename(self.staged, self.path)
            sync_directory(os.path.dirname(self.path))
        except OSError as error:
            raise from_os_error(error, self.path)

    def discard(self):
        # type: () -> None
        try:
            remove(self.staged)
        except OSError:
            pass  # Nothing reads it, and the next change of this file replaces it.


def write_atomically(path, content, mode=0o644, permissions=None):
    # type: (str, bytes, int, dict[str, Any] | None) -> None
    staged = StagedFile(path)
    try:
        staged.prepare(content, mode, permissions)
        staged.commit()
    finally:
        staged.discard()


def resolved(permissions):
    # type: (dict[str, Any]) -> dict[str, int]
    """With numbers for the names of `owner` and `group`."""
    numbers = dict(permissions)
    for key, look_up in (("owner", pwd.getpwnam), ("group", grp.getgrnam)):
        if key in permissions:
            name = native(permissions[key])
            try:
                numbers[key] = int(name) if re.match(r"[0-9]{1,9}$", name) else look_up(name)[2]
            except (KeyError, ValueError, TypeError):
                raise NodeError("This host does not know the %s %s." % (key, name), "Give another name, or a number.")
    return numbers


def permissions_of(path):
    # type: (str) -> dict[str, int]
    status = os.stat(path)
    return {"mode": stat.S_IMODE(status.st_mode), "owner": status.st_uid, "group": status.st_gid}


def set_permissions(path, numbers):
    # type: (str, dict[str, int]) -> None
    if "owner" in numbers or "group" in numbers:
        os.chown(path, numbers.get("owner", -1), numbers.get("group", -1))
    if "mode" in numbers:
        os.chmod(path, numbers["mode"])


def _copy_attributes(source, target):
    # type: (str, str) -> None
    status = os.stat(source)
    os.chown(target, status.st_uid, status.st_gid)
    os.chmod(target, stat.S_IMODE(status.st_mode))
    if hasattr(os, "listxattr"):
        for name in _extended_attributes(source):  # the SELinux label and ACLs
            if name not in ("security.ima", "security.evm"):  # these describe the old content
                os.setxattr(target, name, os.getxattr(source, name))
    elif os.path.exists("/sys/fs/selinux/enforce"):
        labelled = run(["chcon", "--reference", source, target])
        if labelled.status != 0:
            raise OSError(errno.EPERM, "its SELinux label cannot be kept (%s)" % labelled.last_line())


def _extended_attributes(path):
    # type: (str) -> list[str]
    try:
        return os.listxattr(path)
    except OSError as error:
        if error.errno == errno.EOPNOTSUPP:
            return []
        raise
