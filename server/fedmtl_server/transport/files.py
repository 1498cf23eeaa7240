"""A folder of signed files: uploads come in, and replies go out."""

import logging
from contextlib import suppress
from pathlib import Path

from fedmtl_common.arrays import require
from fedmtl_common.errors import FedmtlError, ProtocolError
from fedmtl_common.files import write_whole
from fedmtl_common.protocol.messages import Abstention, Envelope, Receipt, Upload
from fedmtl_common.protocol.signed_files import (
    REPLY_SUFFIX,
    UPLOAD_SUFFIX,
    read_signed,
    require_one_shot,
    verified,
    write_signed,
)
from fedmtl_common.protocol.wire import from_bytes
from fedmtl_proto import fedmtl_pb2 as pb
from fedmtl_server.engine.state import Phase
from fedmtl_server.transport.driver import Coordinator

log = logging.getLogger("fedmtl")

# Stored studies know the folder by this name.
_TAKEN = "parcels"


class FileTransport:
    def __init__(self, folder: Path, state: Path, coordinator: Coordinator) -> None:
        require_one_shot(coordinator.study)
        if not folder.is_dir():
            raise FedmtlError(f"{folder} is not a folder; give the one that holds the uploads")
        self._folder, self._coordinator = folder, coordinator
        self._taken = state / _TAKEN
        """For each site, when the latest file taken from it was written."""
        self._seen: set[tuple[Path, int]] = set()
        self._unanswered: set[str] = set()

    def sweep(self) -> None:
        """Take in the uploads that are new, and write the replies that are due."""
        found = set()
        for path in self._folder.glob(f"*{UPLOAD_SUFFIX}"):
            # People move files in this folder while it is watched.
            with suppress(FileNotFoundError):
                found.add((path, path.stat().st_mtime_ns))
        newest: dict[str, pb.SignedFile] = {}
        for path, _ in sorted(found - self._seen):
            try:
                file = self._open(path)
            except ProtocolError as error:
                log.warning("Refused %s: %s.", path, error)
            except OSError as error:
                log.warning("%s cannot be read: %s.", path, error.strerror)
            else:
                if file.written >= newest.get(file.site, file).written:
                    newest[file.site] = file
        self._seen = found
        for site, file in newest.items():
            try:
                self._take(file)
            except ProtocolError as error:
                self._coordinator.note_refusal(site, error)
            else:
                self._unanswered.add(site)
        if self._coordinator.state.phase is Phase.DELIVERING:
            self._reply()

    def _open(self, path: Path) -> pb.SignedFile:
        file = read_signed(path)
        member = self._coordinator.roster.members.get(file.site)
        if member is None:
            raise ProtocolError(f"it is from {file.site!r}, which is not invited, or was revoked")
        verified(file, member.certificate)
        return file

    def _take(self, file: pb.SignedFile) -> None:
        """An old file must not undo what the site has sent since, by whichever route."""
        site, coordinator = file.site, self._coordinator
        envelope = from_bytes(file.envelope, f"the site {site}", "the coordinator")
        require(isinstance(envelope.message, Upload), "it is not an upload")
        latest = self._taken / site
        is_new = not latest.exists() or file.written > int(latest.read_text())
        # An abstention is not saved, so after a restart it is needed again.
        abstains = isinstance(envelope.message, Abstention) and site in coordinator.state.awaited
        if is_new or abstains:
            coordinator.receive(site, envelope, len(file.envelope))
        if is_new and not coordinator.ended.done():
            write_whole(latest, str(file.written))

    def _reply(self) -> None:
        coordinator = self._coordinator
        digest = coordinator.study.digest
        for site in sorted(self._unanswered & coordinator.state.invited):
            path = self._folder / f"{site}{REPLY_SUFFIX}"
            content = coordinator.dispatch(site, 0, coordinator.state.finished.outcome(site))
            write_signed(path, site, content, coordinator.roster.authority)
            log.info("Wrote %s; take it to %s alone.", path, site)
            coordinator.receive(site, Envelope(digest, 0, Receipt()), 0)
        self._unanswered.clear()
