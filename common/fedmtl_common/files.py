"""Writing files that survive a crash, and keeping a folder to one process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fedmtl_common.errors import FedmtlError


def write_whole(path: Path, content: bytes | str, *, secret: bool = False) -> None:
    """Replace `path` so that, whenever the process dies, it is all old or all new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.part")
    mode = 0o600 if secret else 0o666
    try:
        draft.unlink(missing_ok=True)
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None
    draft.replace(path)


class FolderBusyError(FedmtlError):
    pass


@contextmanager
def sole_use(folder: Path, user: str, patience: float = 0.2) -> Iterator[None]:
    """Hold `folder` against every other process. The system lets go of it if this one dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(timeout=patience)
    except Timeout:
        raise FolderBusyError(
            f"another {user} is already using {folder}; stop it, or use another folder"
        ) from None
    with held:
        yield
