"""The files in which a site describes itself, as the commands take them."""

from argparse import Namespace

from fedmtl_client.policy import Policy
from fedmtl_client.tables import NO_ALIASES, Aliases


def policy_of(arguments: Namespace) -> Policy:
    return Policy.load(arguments.policy) if arguments.policy else Policy()


def aliases_of(arguments: Namespace) -> Aliases:
    return Aliases.load(arguments.aliases) if arguments.aliases else NO_ALIASES
