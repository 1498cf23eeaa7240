"""A folder of carried files: signed uploads come in, and signed replies go out."""

import logging
from pathlib import Path

from fedmtl_common.arrays import require
from fedmtl_common.errors import FedmtlError, ProtocolError
from fedmtl_common.messages import Envelope, Receipt, Upload
from fedmtl_common.parcels import (
    REPLY_SUFFIX,
    UPLOAD_SUFFIX,
    read_parcel,
    require_one_shot,
    verified,
    write_parcel,
)
from fedmtl_common.wire import from_bytes, to_bytes
from fedmtl_server.coordinator import Coordinator
from fedmtl_server.state import Phase

log = logging.getLogger("fedmtl")


class Mailbox:
    def __init__(self, folder: Path, coordinator: Coordinator) -> None:
        require_one_shot(coordinator.study)
        if not folder.is_dir():
            raise FedmtlError(f"{folder} is not a folder; give the one that holds the uploads")
        self._folder, self._coordinator = folder, coordinator
        self._seen: set[tuple[Path, int]] = set()
        self._unanswered: set[str] = set()

    def sweep(self) -> None:
        """Take in the uploads that are new, and write the replies that are due."""
        found = {(path, path.stat().st_mtime_ns) for path in self._folder.glob(f"*{UPLOAD_SUFFIX}")}
        for path, _ in sorted(found - self._seen, key=lambda entry: entry[::-1]):
            try:
                self._take(path)
            except ProtocolError as error:
                log.warning("Refused %s: %s.", path, error)
        self._seen = found
        if self._coordinator.state.phase is Phase.DELIVERING:
            self._reply()

    def _take(self, path: Path) -> None:
        coordinator = self._coordinator
        parcel = read_parcel(path)
        member = coordinator.roster.members.get(parcel.site)
        if member is None:
            raise ProtocolError(f"it is from {parcel.site!r}, which is not invited, or was revoked")
        content = verified(parcel, member.certificate)
        try:
            envelope = from_bytes(content, f"the site {parcel.site}", "the coordinator")
            require(isinstance(envelope.message, Upload), "it is not an upload")
            coordinator.receive(parcel.site, envelope, len(content))
        except ProtocolError as error:
            coordinator.note_refusal(parcel.site, error)
        else:
            self._unanswered.add(parcel.site)

    def _reply(self) -> None:
        coordinator = self._coordinator
        digest = coordinator.study.digest
        for site in sorted(self._unanswered & coordinator.state.invited):
            path = self._folder / f"{site}{REPLY_SUFFIX}"
            content = to_bytes(Envelope(digest, 0, coordinator.state.finished.outcome(site)))
            write_parcel(path, site, content, coordinator.roster.authority)
            coordinator.traffic[site].down += len(content)
            log.info("Wrote %s; carry it to %s alone.", path, site)
            coordinator.receive(site, Envelope(digest, 0, Receipt()), 0)
        self._unanswered.clear()
