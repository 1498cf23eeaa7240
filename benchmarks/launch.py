"""A whole five-site fusion study beside one round of Flower: python -m benchmarks.launch

fedmtl's clock runs from the start of `serve` and five `join`s until all six have exited, with every
model and report written. Credentials and tables are made beforehand. Memory is the peak resident
size of the largest site; a SuperNode's includes the processes that it starts to do its work.
"""

import time
from collections.abc import Iterator
from statistics import median

from benchmarks.harness.figures import Row, duration, faster, goal, print_table
from benchmarks.harness.pace import Lines
from benchmarks.harness.processes import Crew, RunError, new_crew
from benchmarks.harness.studies import Deployment, related_tables, site_names, study_of
from benchmarks.peers import UnavailableError, flower

SITES, ROWS, COEFFICIENTS = 5, 200, 11
REPEATS = 5


def start_fusion(crew: Crew) -> tuple[Deployment, float]:
    tables = related_tables(SITES, ROWS, COEFFICIENTS)
    deployment = Deployment.prepare(crew.folder, study_of(tables, {"name": "fusion"}), tables)
    began = time.monotonic()
    deployment.launch(crew)
    return deployment, began


def fusion_seconds() -> float:
    with new_crew() as crew:
        deployment, began = start_fusion(crew)
        seconds = crew.finish() - began
        if deployment.served() != SITES:
            raise RunError("a site was left out")
        return seconds


def fusion_memory() -> float:
    """From a run of its own, since watching memory slows a run down."""
    with new_crew() as crew:
        start_fusion(crew)
        return crew.weigh(site_names(SITES), until=lambda: not crew.running())


def flower_run() -> tuple[float, float, float]:
    """Seconds from launch to the end of round 1, seconds for round 2, and MiB in round 3."""
    flower.install()
    with new_crew() as crew:
        began = time.monotonic()
        rounds = Lines(flower.launch_runtime(crew, SITES, COEFFICIENTS))
        first = crew.wait_for("round 1", lambda: rounds.count() >= 1)
        second = crew.wait_for("round 2", lambda: rounds.count() >= 2)
        memory = crew.weigh(site_names(SITES), until=lambda: rounds.count() >= 3)
    return first - began, second - first, memory


def rows() -> Iterator[Row]:
    memory = fusion_memory()
    seconds = median(fusion_seconds() for _ in range(REPEATS))
    study = f"launch to finished study, median of {REPEATS}", duration(seconds)
    site = "a site's peak memory", f"{memory:.0f} MiB"
    try:
        first, later, node = flower_run()
    except UnavailableError as error:
        yield from ((*ours, error, "", "") for ours in (study, site))
        return
    yield *study, f"{duration(first)} from launch to the end of round 1", *faster(seconds, first, 5)
    yield *study, f"{duration(later)} for a round, once running", *faster(seconds, later, 5)
    share = memory / node
    yield *site, f"{node:.0f} MiB", f"{share:.0%} of it", goal("a third", share <= 1 / 3)


def main() -> None:
    print_table(("what", "fedmtl", flower.RUNTIME, "fedmtl is", "goal"), rows())


if __name__ == "__main__":
    main()
