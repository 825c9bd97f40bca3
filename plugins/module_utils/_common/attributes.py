"""Extended attributes, which include a file's ACL and its SELinux label."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

# These vouch for one content, or give it powers, so the kernel too drops or renews them on a write.
_OF_THE_CONTENT = {"security.capability", "security.evm", "security.ima"}
_ACL = "system.posix_acl_access"
_NOT_OURS_TO_DO = (errno.ENOTSUP, errno.EPERM, errno.EACCES, errno.ENODATA)


def copy_attributes(source: int, target: int) -> None:
    """Give one open file those of another, as far as this user and the file system allow."""
    with _if_allowed():
        names = set(os.listxattr(source)) - _OF_THE_CONTENT
        if _ACL not in names and _ACL in os.listxattr(target):
            os.removexattr(target, _ACL)  # It came from the directory's default, which the old file did not follow.
        for name in sorted(names, key=_ACL.__eq__):  # The ACL last, as it can take away the right to set the others.
            with _if_allowed():
                os.setxattr(target, name, os.getxattr(source, name))


@contextmanager
def _if_allowed() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _NOT_OURS_TO_DO:
            raise
