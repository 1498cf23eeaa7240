"""The image's base: the official Python image, or a stand-in where that cannot be pulled."""

import os
import re
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from docker.errors import APIError

ROOT = Path(__file__).parents[2]
STAND_IN = "fedmtl-test-base"


def base_image(engine):
    if chosen := os.environ.get("FEDMTL_BASE"):
        return chosen
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    official = re.search(r"^ARG FEDMTL_BASE=(\S+)", dockerfile, re.MULTILINE)[1]
    for name in (official, STAND_IN):
        if engine.images.list(name):
            return name
    with suppress(APIError):
        engine.images.pull(official)
        return official
    _make_stand_in(engine)
    return STAND_IN


def _make_stand_in(engine):
    """Debian with its own Python and pip, which trusts what this machine's pip does."""
    assert shutil.which("debootstrap"), (
        "the Python image cannot be pulled: install debootstrap, or name a base in FEDMTL_BASE"
    )
    with tempfile.TemporaryDirectory() as scratch:
        root, archive = Path(scratch, "root"), Path(scratch, "root.tar")
        options = ["--variant=minbase", "--include=python3-pip"]
        subprocess.run(["debootstrap", *options, "bookworm", root], check=True)
        if authorities := os.environ.get("PIP_CERT"):
            shutil.copyfile(authorities, root / "etc/pip.crt")
            (root / "etc/pip.conf").write_text("[global]\ncert = /etc/pip.crt\n")
        unused = ["./var/cache/apt", "./var/lib/apt", "./usr/share/doc", "./usr/share/locale"]
        # Like the official image, it holds no bytecode, and lets pip install system-wide.
        skips = [f"--exclude={name}" for name in ("__pycache__", "EXTERNALLY-MANAGED", *unused)]
        subprocess.run(["tar", "-cf", archive, *skips, "-C", root, "."], check=True)
        engine.api.import_image_from_file(str(archive), repository=STAND_IN)
