"""Builds the image that the tests run: python -m tests.containers.image prints its name."""

import tempfile
from pathlib import Path

import docker
from filelock import FileLock

from tests.containers.base import base_image
from tests.containers.projects import IMAGE, Project, clone


def build_image(engine):
    """By Compose, from a clone in which a careless lead keeps a secret."""
    # Whoever comes second finds every layer in Docker's cache.
    lock = FileLock(Path(tempfile.gettempdir(), f"{IMAGE}.lock"))
    with lock, tempfile.TemporaryDirectory() as scratch:
        folder = clone(Path(scratch))
        (folder / "deploy/site/east.invite").write_text("a secret")
        # On the host's network, the build reaches whatever the host's pip does.
        variables = {"FEDMTL_BASE": base_image(engine), "FEDMTL_BUILD_NETWORK": "host"}
        Project(engine, folder, **variables).run("build")
    return IMAGE


if __name__ == "__main__":
    print(build_image(docker.from_env(timeout=300)))
