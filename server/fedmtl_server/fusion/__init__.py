"""The coordinator's half of the default method. `docs/fusion.md` gives the model."""

from fedmtl_server.fusion.gaussians import FusedGaussians, fuse_gaussians
from fedmtl_server.fusion.half import Fused, check, start

STATES = (Fused,)

__all__ = ["STATES", "FusedGaussians", "check", "fuse_gaussians", "start"]
