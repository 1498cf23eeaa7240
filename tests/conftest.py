import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def datasets():
    """The folder of real multi-site tables, which is not part of the project."""
    folder = os.environ.get("FEDMTL_DATASETS")
    if not folder:
        pytest.skip("FEDMTL_DATASETS is not set")
    return Path(folder)
