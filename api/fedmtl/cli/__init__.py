"""The `fedmtl` command. Results go to stdout and progress to stderr."""

import atexit
import errno
import gc
import logging
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from fedmtl.cli.arguments import build_parser
from fedmtl.cli.streams import guarded_streams, start_log
from fedmtl_common.errors import FedmtlError, PassingError

log = logging.getLogger("fedmtl")

_RESUMABLE = ("serve", "join")
# Exit codes. 75 is EX_TEMPFAIL of sysexits.h.
_FIX, _RETRY, _STOPPED = 1, 75, 128 + signal.SIGINT


def main(argv: Sequence[str] | None = None) -> int:
    with guarded_streams():
        arguments = build_parser().parse_args(argv)
        start_log(quiet=arguments.quiet, timed=arguments.command in _RESUMABLE)
        _prepare_process()
        return _run(arguments)


def _run(arguments: Namespace) -> int:
    but = " without --restart" if getattr(arguments, "restart", False) else ""
    again = f" The same command{but} resumes." if arguments.command in _RESUMABLE else ""
    try:
        # Only the chosen command is imported, so that each starts as fast as it can.
        import_module(f"fedmtl.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except FedmtlError as error:
        return _fail(f"Error: {error}", _RETRY if isinstance(error, PassingError) else _FIX)
    except KeyboardInterrupt:
        return _fail(f"Stopped.{again}", _STOPPED)
    except MemoryError as error:
        need = f" ({error})" if str(error) else ""
        return _fail(f"Error: out of memory{need}. Allow more, or use fewer columns.{again}")
    except RuntimeError as error:
        if "start new thread" not in str(error):
            raise
        return _fail(f"Error: cannot start a thread. Allow more processes, or more memory.{again}")
    except ImportError as error:
        return _fail(
            f"Error: `fedmtl {arguments.command}` needs a library that cannot be loaded here "
            f"({error}). Install fedmtl again with pip, or allow it more memory."
        )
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


def _prepare_process() -> None:
    # Our matrices are small, and idle BLAS threads spin, which starves sites that share cores.
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and rounds make many objects and few cycles, so collecting often, or at exit, is
    # wasted work.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    # glibc keeps freed memory only up to twice the largest block that it has had back. Without
    # this, every batch of a long table would be given new pages, which the system must clear.
    bytes(18 << 20)
    # gRPC's core would log every failed dial; we say what matters in our own words.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # Otherwise pydantic searches every installed package for plugins.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))


def _fail(message: str, code: int = _FIX) -> int:
    log.error("%s", message)
    return code
