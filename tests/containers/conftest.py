from contextlib import ExitStack, closing

import docker
import pytest

from tests.containers.image import build_image
from tests.containers.projects import Project


@pytest.fixture(scope="session")
def engine():
    try:
        client = docker.from_env(timeout=300)
    except docker.errors.DockerException as error:
        pytest.skip(f"no Docker engine answers: {error}")
    with closing(client):
        yield client


@pytest.fixture(scope="session")
def image(engine):
    return build_image(engine)


@pytest.fixture
def project(engine, image):
    with ExitStack() as stack:
        yield lambda folder, **variables: stack.enter_context(
            closing(Project(engine, folder, **variables))
        )
