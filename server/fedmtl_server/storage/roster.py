"""Who is invited to a study: making invites, revoking them, and recognising a certificate."""

import logging
import re
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field

from fedmtl_common.errors import FedmtlError
from fedmtl_common.files import sole_use, write_whole
from fedmtl_common.protocol.address import Address
from fedmtl_common.protocol.certificates import fingerprint, issue_site, new_authority
from fedmtl_common.protocol.invite import Identity, Invite, read_invite
from fedmtl_common.study.columns import match_key
from fedmtl_common.study.settings import Settings
from fedmtl_common.study.study import Study
from fedmtl_common.terminal import shell_word
from fedmtl_common.wording import listing
from fedmtl_server.storage.folder import StudyFolder

log = logging.getLogger("fedmtl")

# A name becomes a file's name, on any system, and an argument of a command.
_NAME = re.compile(r'\w[^<>:"/\\|?*]{0,63}(?<! )')
_DEVICE = re.compile(r"(con|prn|aux|nul|conin\$|conout\$|(com|lpt)[\d¹²³]) *(\..*)?", re.IGNORECASE)
_NAME_BYTES = 200
# Persian and the scripts of India are spelt with these, though they print nothing.
_JOINERS = dict.fromkeys([0x200C, 0x200D])


class Member(Settings):
    certificate: str
    fingerprint: str
    address: str
    study: str
    """The digest of the study in its invite."""


class Roster(Settings):
    format: Literal[1] = 1
    authority: Identity
    members: dict[str, Member] = Field(default_factory=dict)
    revoked: tuple[str, ...] = ()

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {name: member.fingerprint for name, member in self.members.items()}

    @cached_property
    def _holders(self) -> dict[str, str]:
        return {key: name for name, key in self.fingerprints.items()}

    def holder(self, certificate: bytes) -> str | None:
        """The invited site with exactly this certificate."""
        return self._holders.get(fingerprint(certificate))

    @property
    def addresses(self) -> list[Address]:
        return [Address.parse(text) for text in sorted({m.address for m in self.members.values()})]

    def outdated(self, study: Study) -> list[str]:
        """The sites whose invites were made before the study was amended."""
        return [name for name, member in self.members.items() if member.study != study.digest.hex()]


def read_roster(folder: StudyFolder) -> Roster:
    if not folder.roster.exists():
        raise FedmtlError(
            f"nobody is invited to {folder.path} yet; "
            f"run `fedmtl invite {shell_word(folder.path)} NAME... --address HOST:PORT`"
        )
    return Roster.load_json(folder.roster, "a roster")


def invite_sites(folder: StudyFolder, names: Sequence[str], address: Address) -> list[Path]:
    """Write an invite for each name. A site invited before keeps its key."""
    study = folder.read_study()
    with sole_use(folder.invites, "invite or revoke", patience=30):
        fresh = not folder.roster.exists()
        roster = Roster(authority=new_authority()) if fresh else read_roster(folder)
        _check_names(names, roster.members)
        folder.hide_from_git()
        members = dict(roster.members)
        for name in dict.fromkeys(names):
            identity = _kept_identity(folder, roster, name) or issue_site(roster.authority, name)
            invite = Invite(
                site=name,
                address=str(address),
                study=study,
                authority=roster.authority.certificate,
                identity=identity,
            )
            write_whole(folder.invite(name), invite.model_dump_json(indent=2), secret=True)
            members[name] = Member(
                certificate=identity.certificate,
                fingerprint=fingerprint(identity.certificate),
                address=str(address),
                study=study.digest.hex(),
            )
        revoked = tuple(name for name in roster.revoked if name not in members)
        _save(folder, Roster(authority=roster.authority, members=members, revoked=revoked))
    return [folder.invite(name) for name in dict.fromkeys(names)]


def revoke_sites(folder: StudyFolder, names: Sequence[str]) -> None:
    """Their certificates stop working, on a running coordinator too."""
    read_roster(folder)  # Before the lock, which would make a folder for a mistyped study.
    with sole_use(folder.invites, "invite or revoke", patience=30):
        roster = read_roster(folder)
        if unknown := set(names) - roster.members.keys() - set(roster.revoked):
            raise FedmtlError(
                f"{listing(unknown)} had no invite; the sites are {listing(roster.members)}"
            )
        members = {name: member for name, member in roster.members.items() if name not in names}
        revoked = tuple(sorted({*roster.revoked, *names}))
        _save(folder, Roster(authority=roster.authority, members=members, revoked=revoked))
        for name in names:
            folder.invite(name).unlink(missing_ok=True)


def _check_names(names: Sequence[str], members: Collection[str]) -> None:
    seen = {_likeness(name): name for name in members}
    for name in (name for name in names if name not in members):
        plain = name.translate(_JOINERS)
        if not (_NAME.fullmatch(name) and plain.isprintable()) or len(name.encode()) > _NAME_BYTES:
            raise FedmtlError(
                f"{name!r} cannot be a site's name; use up to 64 characters, beginning with a "
                'letter or digit, and none of < > : " / \\ | ? *'
            )
        if _DEVICE.fullmatch(name):
            raise FedmtlError(f"{name!r} cannot be a site's name, as Windows keeps it for a device")
        if (twin := seen.setdefault(_likeness(name), name)) != name:
            raise FedmtlError(f"the site names {twin!r} and {name!r} are too alike; change one")


def _likeness(name: str) -> str:
    """Windows drops the dots at the end of a file's name."""
    return match_key(name.translate(_JOINERS).rstrip(". "))


def _kept_identity(folder: StudyFolder, roster: Roster, name: str) -> Identity | None:
    if name not in roster.members:
        return None
    if folder.invite(name).exists():
        identity = read_invite(folder.invite(name)).identity
        if identity.certificate == roster.members[name].certificate:
            return identity
    log.warning("The earlier invite of %s is gone, so it gets a new key; the old one stops.", name)
    return None


def _save(folder: StudyFolder, roster: Roster) -> None:
    write_whole(folder.roster, roster.model_dump_json(indent=2), secret=True)
