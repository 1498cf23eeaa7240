"""Each module here is one benchmark. `harness` holds what they share, and `peers` the rivals."""

import os

# For fedmtl and its peers alike: idle BLAS threads spin, which starves processes that share cores.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
