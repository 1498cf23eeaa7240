from contextlib import ExitStack, closing

import docker
import pytest

from tests.containers.base import base_image
from tests.containers.projects import IMAGE, Project, clone


@pytest.fixture(scope="session")
def engine():
    try:
        client = docker.from_env(timeout=300)
    except docker.errors.DockerException as error:
        pytest.skip(f"no Docker engine answers: {error}")
    with closing(client):
        yield client


@pytest.fixture(scope="session")
def image(engine, tmp_path_factory):
    """Built by Compose, from a clone in which a careless lead keeps a secret."""
    folder = clone(tmp_path_factory.mktemp("clone"))
    (folder / "deploy/site/east.invite").write_text("a secret")
    # On the host's network, the build reaches whatever the host's pip does.
    Project(engine, folder, FEDMTL_BASE=base_image(engine), FEDMTL_BUILD_NETWORK="host").run(
        "build"
    )
    return IMAGE


@pytest.fixture
def project(engine, image):
    with ExitStack() as stack:
        yield lambda folder, **variables: stack.enter_context(
            closing(Project(engine, folder, **variables))
        )
