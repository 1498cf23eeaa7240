"""A real PostgreSQL server on loopback, for the length of a `with` block."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest

from fedmtl.demo.run import free_port

PASSWORD = "s3cr@t/%word"


@dataclass(frozen=True)
class PostgreSQL:
    port: int

    @property
    def url(self):
        return f"postgresql://site@127.0.0.1:{self.port}/postgres"

    def connect(self):
        return psycopg.connect(self.url, password=PASSWORD, autocommit=True)


@contextmanager
def running_postgresql():
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib").glob("postgresql/*/bin/initdb"), default=None
    )
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    programs, port = Path(initdb).resolve().parent, free_port()
    # The server refuses to run as root.
    user = "postgres" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-Usite", "-Ascram-sha-256", "--pwfile=password", "-EUTF8", "--no-sync")
        options = f"-p {port} -h 127.0.0.1 -k {folder} -F"
        run("pg_ctl", "start", "-l", "log", "-o", options)
        try:
            yield PostgreSQL(port)
        finally:
            run("pg_ctl", "stop", "-m", "immediate")
