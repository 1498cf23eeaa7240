"""`fedmtl reproduce`"""

from argparse import Namespace

from fedmtl import reproduce


def run(arguments: Namespace) -> None:
    print(reproduce.run(arguments.name, arguments.out, arguments.data))
