"""Every command's arguments and help. Each command is run by the module of its name."""

from argparse import Action, ArgumentParser, RawDescriptionHelpFormatter
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from fedmtl.reproduce import EXPERIMENTS
from fedmtl_common.methods.registry import METHODS

_OVERVIEW = """\
Each site gets its own linear model, better than it could fit alone, and its rows stay at home.

  to see it work     fedmtl demo
  with one table     fedmtl simulate, then predict
  a study's lead     fedmtl init, invite, serve
  a site             fedmtl check, join, predict
"""


class _Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"fedmtl {version('fedmtl')}")
        parser.exit()


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="fedmtl", description=_OVERVIEW, formatter_class=RawDescriptionHelpFormatter
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, add_arguments) in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
        )
        add_arguments(command)
        command.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    return parser


def _demo(command: ArgumentParser) -> None:
    _method(command)
    command.add_argument(
        "--out",
        type=Path,
        default=Path("demo-output"),
        metavar="DIR",
        help="the folder for its tables, study and reports (default: %(default)s)",
    )


def _init(command: ArgumentParser) -> None:
    add = command.add_argument
    add("samples", nargs="+", type=Path, metavar="SAMPLE", help="a table, or a data dictionary")
    add("--target", required=True, metavar="COL", help="the column to predict")
    add("--out", required=True, type=Path, metavar="STUDY", help="the study's new folder")
    add("--title", help="the study's name in its reports (default: the folder's)")
    _drafting(command)
    _aliases(command)


def _invite(command: ArgumentParser) -> None:
    _study(command)
    command.add_argument("names", nargs="+", metavar="NAME", help="a site's name")
    command.add_argument(
        "--address", required=True, metavar="HOST:PORT", help="where the sites will reach `serve`"
    )


def _revoke(command: ArgumentParser) -> None:
    _study(command)
    command.add_argument("names", nargs="+", metavar="NAME", help="a site's name")


def _serve(command: ArgumentParser) -> None:
    _served_study(command)
    add = command.add_argument
    add("--listen", metavar="HOST:PORT", help="where to bind (default: the invites' port)")
    add(
        "--uploads",
        type=Path,
        metavar="DIR",
        help="read the sites' uploads here, and write replies",
    )
    add("--close", action="store_true", help="wait for no more uploads, if there is a quorum")
    add(
        "--restart",
        action="store_true",
        help="move the earlier run to STUDY/archive, and start anew",
    )
    add(
        "--health-port",
        metavar="[HOST:]PORT",
        help="serve gRPC's health check, on loopback unless HOST is given",
    )


def _served_study(command: ArgumentParser) -> None:
    _study(command)
    command.add_argument(
        "--out", type=Path, metavar="DIR", help="holds state/ and results/, if STUDY is read-only"
    )


def _check(command: ArgumentParser) -> None:
    _site(command)
    add = command.add_argument
    add("--out", type=Path, metavar="DIR", help="the folder of `join`, to see its very upload")
    add("--json", action="store_true", help="print the upload itself, number by number")
    add(
        "--note",
        type=Path,
        default=Path("mismatches.txt"),
        metavar="FILE",
        help="where to write a row-free note for the lead, if the table is unfit (%(default)s)",
    )


def _join(command: ArgumentParser) -> None:
    _site(command)
    add = command.add_argument
    add("--out", required=True, type=Path, metavar="DIR", help="for the model, report and record")
    add(
        "--wait",
        type=float,
        metavar="SECONDS",
        help="how long the coordinator may be out of reach (default: the study's deadline)",
    )
    add("--resend", action="store_true", help="upload again, after a change or a restarted study")
    by_file = command.add_mutually_exclusive_group().add_argument
    by_file("--offline", action="store_true", help="write the upload to DIR, as a signed file")
    by_file("--reply", type=Path, metavar="FILE", help="finish from the lead's signed reply")


def _simulate(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", type=Path, metavar="DATA", help="one table with every site's rows")
    add("--site-column", required=True, metavar="COL", help="the column that names each row's site")
    source = command.add_mutually_exclusive_group(required=True).add_argument
    source("--target", metavar="COL", help="the column to predict")
    source("--study", type=Path, metavar="STUDY", help="use this study's folder instead of a draft")
    add("--out", required=True, type=Path, metavar="DIR", help="for the model and the report")
    add("--test", type=Path, metavar="FILE", help="score on these rows, not by cross-validation")
    _drafting(command)
    _policy(command)
    _aliases(command)


def _predict(command: ArgumentParser) -> None:
    add, many = command.add_argument, partial(_many, command)
    add("model", type=Path, metavar="DIR", help="the --out folder of `join` or `simulate`")
    add("data", type=Path, metavar="DATA", help="the rows to predict")
    add("--intervals", action="store_true", help="add 95%% intervals, as columns low and high")
    many("--at", type=float, metavar="TIME", help="add the risk of the event by then")
    many("--keep", metavar="COL", help="columns of DATA to copy into the output")
    add("--out", type=Path, metavar="FILE", help="write here, and not to the terminal")
    _aliases(command)


def _evaluate(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", type=Path, metavar="DIR", help="the --out folder of `join` or `simulate`")
    add("data", type=Path, metavar="DATA", help="rows whose outcome is known")
    add("--out", type=Path, metavar="DIR", help="for a report with the calibration plot")
    _aliases(command)


def _reproduce(command: ArgumentParser) -> None:
    add = command.add_argument
    choices = "; ".join(f"{name}: {what}" for name, what in EXPERIMENTS.items())
    add("name", metavar="NAME", help=choices.replace("%", "%%"))
    add("--data", type=Path, metavar="DIR", help="the folder with the experiment's tables")
    add("--out", type=Path, default=Path("figures"), metavar="DIR", help="(default: %(default)s)")


def _many(command: ArgumentParser, flag: str, **settings: Any) -> None:
    command.add_argument(flag, nargs="+", action="extend", default=[], **settings)


def _study(command: ArgumentParser) -> None:
    command.add_argument("study", type=Path, metavar="STUDY", help="the study's folder")


def _site(command: ArgumentParser) -> None:
    command.add_argument(
        "invite", type=Path, metavar="INVITE", help="the file from the study's lead"
    )
    command.add_argument(
        "data", type=Path, metavar="DATA", help="a table's file, or a database's TOML"
    )
    _policy(command)
    _aliases(command)


def _policy(command: ArgumentParser) -> None:
    command.add_argument(
        "--policy",
        type=Path,
        metavar="FILE",
        help="disclosure thresholds and withheld columns (TOML)",
    )


def _aliases(command: ArgumentParser) -> None:
    command.add_argument(
        "--aliases", type=Path, metavar="FILE", help="maps this table's names and levels (TOML)"
    )


def _method(command: ArgumentParser) -> None:
    command.add_argument("--method", choices=METHODS, help="(default: fusion)")


def _drafting(command: ArgumentParser) -> None:
    _method(command)
    add, many = command.add_argument, partial(_many, command)
    many("--option", metavar="KEY=VALUE", help="a method's option, such as loss=hinge")
    many("--ignore", metavar="COL", help="columns to leave out")
    many("--category", metavar="COL", help="columns whose numbers are codes")
    many("--number", metavar="COL", help="columns whose numbers are quantities")
    many("--positive", metavar="VALUE", help="the target's values that count as the outcome")
    many("--missing", metavar="COL=CODE", help="a code for 'not recorded', such as chol=0")
    add("--weight", metavar="COL", help="a column of row weights")
    add("--person", metavar="COL", help="names the person, where one can have several rows")
    add("--event", metavar="COL", help="says whether the target, a time, ended in the event")
    add("--entry", metavar="COL", help="with --event: when each row came under observation")
    add("--count", action="store_true", help="the target is a count")
    add("--exposure", metavar="COL", help="what a count is in proportion to; implies --count")
    many("--curve", metavar="COL", help="numbers whose effect is a smooth curve")
    many("--log", metavar="COL", help="numbers that enter as their logarithm")
    many("--interact", metavar="A:B", help="pairs of columns that act together")
    add("--flexible", action="store_true", help="all the curves and pairs that the data support")
    many("--include", metavar="RULE", help='eligible rows, as in "age>=18" "ward=a,b"')


_COMMANDS = {
    "demo": ("run a coordinator and real site processes on generated clinics", _demo),
    "init": ("draft STUDY/study.toml from sample tables or a data dictionary", _init),
    "invite": ("write one secret invite file for each site", _invite),
    "revoke": ("stop a site's invite from working", _revoke),
    "serve": ("run or resume a study as its coordinator", _serve),
    "status": ("show where a study stands, and who is awaited", _served_study),
    "check": ("see offline whether a table is fit, and what would be sent", _check),
    "join": ("take part in a study as a site", _join),
    "simulate": ("run a study on one machine, to see whether it is worth setting up", _simulate),
    "predict": ("print a prediction for each row of a table, as CSV", _predict),
    "evaluate": ("score a model on rows whose outcome is known", _evaluate),
    "reproduce": ("draw the papers' figures and table", _reproduce),
}
