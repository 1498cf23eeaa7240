"""One-shot fusion as published (Lee, Bertozzi, Kovačević and Chi), at the coordinator."""

from fedmtl_server.paper.coordinator import Fused, check, start

STATES = (Fused,)

__all__ = ["STATES", "check", "start"]
