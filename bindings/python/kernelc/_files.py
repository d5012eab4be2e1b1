"""Writes a file whole or not at all."""

import contextlib
import errno
import fcntl
import os
import stat
from pathlib import Path


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """A failure, or a kill, leaves an earlier file as it was. A link is followed, and the file keeps its mode."""
    earlier = Path(path).stat() if Path(path).exists() else None
    if earlier is not None and not stat.S_ISREG(earlier.st_mode):
        Path(path).write_bytes(content)  # A pipe or a device can't be replaced.
        return
    target = Path(path).resolve()
    if earlier is not None and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    mode = None if earlier is None else stat.S_IMODE(earlier.st_mode)
    with contextlib.ExitStack() as opened:
        folder = os.open(target.parent, os.O_PATH)
        opened.callback(os.close, folder)
        try:
            # A file with no name vanishes with its writer.
            unnamed = os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666, dir_fd=folder)
        except OSError as problem:
            if problem.errno != errno.EOPNOTSUPP:
                raise OSError(problem.errno, problem.strerror, os.fspath(path)) from None
            _write_under_a_name(target, content, mode)
            return
        opened.callback(os.close, unnamed)
        _fill(unnamed, content, mode)
        # A link can't replace a file, so there the content has another name for an instant.
        name = target.name if earlier is None else f".kernelc-{os.urandom(8).hex()}"
        try:
            os.link(f"/proc/self/fd/{unnamed}", name, dst_dir_fd=folder)
        except FileExistsError:
            write_whole(path, content)  # Another writer has just made it.
            return
        if earlier is not None:
            _rename(target.with_name(name), target)


def _fill(descriptor: int, content: bytes, mode: int | None) -> None:
    with os.fdopen(descriptor, "wb", closefd=False) as file:
        file.write(content)
    if mode is not None:
        os.fchmod(descriptor, mode)
    os.fsync(descriptor)


def _rename(partial: Path, target: Path) -> None:
    try:
        partial.replace(target)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def _write_under_a_name(target: Path, content: bytes, mode: int | None) -> None:
    """For file systems such as NFS. The name is fixed, so the next writer takes over what a killed one left."""
    partial = target.with_name(f".{target.name}.kernelc-partial")
    while True:
        with os.fdopen(os.open(partial, os.O_CREAT | os.O_WRONLY | os.O_NOFOLLOW, 0o666), "wb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # The writer that held the lock may have renamed this very file.
            if not (partial.exists() and os.path.samestat(partial.stat(), os.fstat(file.fileno()))):
                continue
            try:
                file.truncate()
                _fill(file.fileno(), content, mode)
            except BaseException:
                partial.unlink()
                raise
            _rename(partial, target)
            return
