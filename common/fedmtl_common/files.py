"""Files that survive a crash or a power cut, and folders kept to one process and out of git."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from fedmtl_common.errors import PassingError
from fedmtl_common.windows import keep_to_owner

# Long enough for a virus scanner or a backup to read a file and let go of it.
_HELD_OPEN_SECONDS = 10.0


def write_whole(
    path: Path, content: bytes | str, *, secret: bool = False, vital: bool = True
) -> None:
    with replacing(path, secret=secret, vital=vital) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replacing(path: Path, *, secret: bool = False, vital: bool = True) -> Iterator[BinaryIO]:
    """Replace `path` so that, whenever the process or the machine dies, it is all old or all new.

    A file that is not `vital` is one that is soon written again, so it is not waited for.
    """
    _make_folder(path.parent)
    draft = path.with_name(f".{path.name}.part")
    mode = 0o600 if secret else 0o666
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if secret:
                keep_to_owner(draft)
            yield file
            file.flush()
            if vital:
                os.fsync(file.fileno())
        _replace(draft, path, _HELD_OPEN_SECONDS * vital)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
    if vital:
        sync_folder(path.parent)


def _replace(draft: Path, path: Path, patience: float) -> None:
    """Windows will not replace a file while any program has it open."""
    deadline = time.monotonic() + patience
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.05)
    draft.replace(path)


def file_in_the_way(folder: Path) -> Path | None:
    """A file that stands where this folder, or one above it, would be."""
    return next((part for part in (folder, *folder.parents) if part.is_file()), None)


def require_folder(folder: Path) -> None:
    """It need not exist yet, but no file may stand in its way."""
    if blocking := file_in_the_way(folder):
        fault = "it is a file, and a folder is needed there; choose another path"
        raise NotADirectoryError(errno.ENOTDIR, fault, str(blocking))


def _make_folder(folder: Path) -> None:
    new = [part for part in (folder, *folder.parents) if not part.exists()]
    require_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for part in new:
        sync_folder(part.parent)


def sync_folder(folder: Path) -> None:
    """Put the folder's list of names on the disk. Windows and some network disks cannot."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def hide_from_git(folder: Path, *private: str) -> None:
    """Have git ignore the folder; or, if it is also the user's own, just its `private` names."""
    path = folder / ".gitignore"
    rules = path.read_bytes().splitlines() if path.exists() else []
    is_ours = not (rules or (folder / ".git").exists() or folder.resolve() == Path.cwd())
    wanted = [b"*"] if is_ours else [f"/{name}".encode() for name in private]
    if b"*" not in rules and (missing := [rule for rule in wanted if rule not in rules]):
        _make_folder(folder)
        with path.open("ab") as file:
            file.write(b"\n".join([b"", b"# fedmtl keeps secrets here.", *missing, b""]))


class FolderBusyError(PassingError):
    pass


@contextmanager
def sole_use(folder: Path, user: str, patience: float = 0.2) -> Iterator[None]:
    """Hold `folder` against every other process. The system lets go of it if this one dies."""
    _make_folder(folder)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=patience)
    except Timeout:
        raise FolderBusyError(
            f"another {user} is already using {folder}; stop it, or use another folder"
        ) from None
    with held:
        yield
