"""The `fedmtl` command. Results go to stdout and progress to stderr."""

import atexit
import errno
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from fedmtl.cli.arguments import build_parser
from fedmtl_common.errors import FedmtlError

_RESUMABLE = ("serve", "join")


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    _prepare_process(quiet=arguments.quiet)
    but = " without --restart" if getattr(arguments, "restart", False) else ""
    again = f" The same command{but} resumes." if arguments.command in _RESUMABLE else ""
    try:
        # Only the chosen command is imported, so that each starts as fast as it can.
        import_module(f"fedmtl.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except FedmtlError as error:
        return _fail(f"Error: {error}")
    except KeyboardInterrupt:
        return _fail(f"Stopped.{again}", 128 + signal.SIGINT)
    except BrokenPipeError:
        # The reader (`head`, say) has what it wants. This keeps Python from flushing again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        return _fail(
            f"Error: {where}{error.strerror or error}.{f' Free some space.{again}' * full}"
        )
    return 0


def _prepare_process(*, quiet: bool) -> None:
    # Our matrices are small, and idle BLAS threads spin, which starves sites that share cores.
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and rounds make many objects and few cycles, so collecting often, or at exit, is
    # wasted work.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # gRPC's core would log every failed dial; we say what matters in our own words.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Otherwise pydantic searches every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that lacks a letter of some site's name must not cost the result.
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("fedmtl")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.WARNING if quiet else logging.INFO)


def _fail(message: str, code: int = 1) -> int:
    print(message, file=sys.stderr)
    return code
