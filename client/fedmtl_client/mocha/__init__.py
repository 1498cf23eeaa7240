"""The site's half of MOCHA."""

from fedmtl_client.mocha.site import MochaSite

__all__ = ["MochaSite"]
