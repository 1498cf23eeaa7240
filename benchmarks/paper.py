"""The fusion paper's results, and `fedmtl.fuse` with no hindsight: python -m benchmarks.paper"""

import time
from collections.abc import Callable, Iterator
from itertools import chain

import numpy as np
from scipy.linalg import block_diag

from benchmarks.harness.figures import Row, print_table
from benchmarks.harness.studies import datasets
from fedmtl import fuse
from fedmtl.reproduce import adult, census, phase
from fedmtl.reproduce import community as figure_3
from fedmtl.reproduce.simulation import METHODS, Experiment, central, community, error_table
from fedmtl_common.arrays import Array

Truth = Callable[[np.random.Generator], Array]

TABLE_1 = {
    "OLS": "0.800 0.832 0.785 0.670 0.780",
    "paper": "0.801 0.825 0.783 0.805 0.836",
}
TRIALS = 300
REFERENCE_TRIALS = 10
# The true coefficients, the noise, and the reference error of each of METHODS in order.
SETTINGS: dict[str, tuple[Truth, float, tuple[float, ...]]] = {
    "community": (
        lambda random: community(random, (10, 15, 25), 100, 0.1),
        1,
        (1.00, 0.495, 0.141, 0.102, 0.065, 0.065),
    ),
    "central σ*=0.1, σ=1": (
        lambda random: central(random, 20, 20, 0.1),
        1,
        (1.00, 0.473, 0.192, 0.106, 0.052, 0.049),
    ),
    "central σ*=0.316, σ=1": (
        lambda random: central(random, 20, 20, 0.316),
        1,
        (1.00, 0.495, 0.251, 0.182, 0.131, 0.115),
    ),
    "central σ*=0.316, σ=3": (
        lambda random: central(random, 20, 20, 0.316),
        3,
        (8.97, 0.940, 1.51, 0.745, 0.391, 0.346),
    ),
    "central σ*=3, σ=1": (
        lambda random: central(random, 20, 20, 3),
        1,
        (1.00, 0.896, 1.13, 0.976, 0.900, 0.711),
    ),
    "rank 3": (
        lambda random: random.normal(size=(50, 3)) @ random.normal(size=(3, 100)) / np.sqrt(3),
        1,
        (1.00, 0.431, 0.134, 0.092, 0.083, 0.054),
    ),
}


def table_1() -> Iterator[Row]:
    folder = census.locate(datasets())
    train, test = (census.read(folder / name) for name in census.SHA256)
    areas = adult.areas(test, adult.linear_scores(train, test))
    for method, published in TABLE_1.items():
        yield f"Table 1, {method} AUC", " ".join(f"{area:.3f}" for area in areas[method]), published


def blocks(random: np.random.Generator) -> Iterator[Row]:
    inside = block_diag(*(np.ones((size, size)) for size in figure_3.SIZES)) > 0
    others = inside & ~np.eye(len(inside), dtype=bool)
    for method, weights in figure_3.mean_weights(figure_3.draw_trials(random)).items():
        means = f"{weights[others].mean():.4f}, {np.abs(weights[~inside]).mean():.4f}"
        yield f"Fig. 3, {METHODS[method]}: weight within, between groups", means, "clear blocks"


def simulations(random: np.random.Generator) -> Iterator[Row]:
    """The references are means of a few trials, so their own noise is shown beside them."""
    for name, (truth, noise, figures) in SETTINGS.items():
        errors = error_table([Experiment.draw(random, truth(random), noise) for _ in range(TRIALS)])
        reference = dict(zip(METHODS, figures, strict=True))
        for method, each in errors.items():
            margin = 2 * each.std() / np.sqrt(REFERENCE_TRIALS)
            target = f"{reference[method]:.3f} ± {margin:.3f}"
            if method == "default":
                target = f"≤ {1.1 * reference[method]:.4f}"
            yield f"{name}: MSE of {METHODS[method]}", f"{each.mean():.4f}", target
        ratio = errors["default"].mean() / errors["oracle"].mean()
        limit = 1.1 * reference["default"] / reference["oracle"]
        yield f"{name}: default over the true C, same trials", f"{ratio:.3f}", f"≤ {limit:.3f}"


def grid(random: np.random.Generator) -> Iterator[Row]:
    for panel in phase.PANELS:
        errors = phase.measure(panel, random)
        excess = errors["default"] - errors["ols"]
        ratios = errors["default"].mean(axis=1) / errors["ols"].mean(axis=1)
        scores = excess.mean(axis=1) / excess.std(axis=1, ddof=1) * np.sqrt(phase.TRIALS)
        worst = f"{ratios.max():.4f}; at most {scores.max():.1f} standard errors above 1"
        yield f"Fig. 2 {panel.title}: worst default over local OLS", worst, "≤ 1, within noise"


def speed(random: np.random.Generator) -> Iterator[Row]:
    for sites, width in (139, 28), (1_000, 50), (10_000, 50), (20, 500):
        trial = Experiment.draw(
            random, community(random, [sites // 3, sites - sites // 3], width, 0.3), 1
        )
        times = []
        for method in "bayes", "paper":
            began = time.process_time()
            fuse(trial.estimates, trial.variances, method)
            times.append(f"{1e3 * (time.process_time() - began):.1f}")
        yield (
            f"`fuse` on {sites:,} × {width}: default, paper (ms)",
            ", ".join(times),
            "linear in sites",
        )


def main() -> None:
    random = np.random.default_rng(0)
    rows = chain(table_1(), blocks(random), simulations(random), grid(random), speed(random))
    print_table(("what", "measured", "target"), rows)


if __name__ == "__main__":
    main()
