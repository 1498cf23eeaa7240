"""A sealed study between real processes."""

from fedmtl.simulation.local import run_study
from fedmtl_client.privacy.policy import Policy
from tests.processes import until
from tests.studies import SITES, small_rows, small_study

EAST, NORTH, SOUTH, WEST = SITES


def pause_for_west(deploy, rows, **schedule):
    """West sends its key and dies, and the others answer the first round."""
    deployment = deploy(small_study("fusion-sealed", schedule=schedule), rows)
    policy = deployment.root / "exact.toml"
    policy.write_text("noise = 0\n")

    def join(site):
        return deployment.join(site, "--policy", policy)

    coordinator, west = deployment.serve(), join(WEST)
    coordinator.says("1 of 4 sites have answered")
    west.kill()
    others = [join(site) for site in SITES[:3]]
    until(lambda: all(deployment.sent(site, "MaskedSums") for site in SITES[:3]))
    return deployment, coordinator, others, join


def assert_as_without_noise(deployment, rows):
    expected = run_study(deployment.study, rows, Policy(noise=0)).model("site")
    deployment.assert_predicts_as(expected, rows, 1e-6)


def test_kills_on_both_sides_change_no_answer_and_no_model(deploy):
    rows = small_rows()
    deployment, coordinator, (east, *others), join = pause_for_west(deploy, rows)
    coordinator.kill()
    east.kill()
    coordinator, east = deployment.serve(), join(EAST)
    until(lambda: len(deployment.sent(EAST, "MaskedSums")) > 1)
    for process in [join(WEST), east, *others, coordinator]:
        process.ends()
    assert_as_without_noise(deployment, rows)
    answers = [(each["query"], each["words"]) for each in deployment.sent(EAST, "MaskedSums")]
    assert len(dict(answers)) == len(set(answers)) < len(answers)
    fingerprint = coordinator.output.split("keys is ")[1][:39]
    assert fingerprint in east.output
    assert fingerprint in (deployment.out(EAST) / "report.html").read_text()
    assert not (deployment.folder.results / "site_estimates.csv").exists()


def test_a_lost_site_pauses_the_study_until_it_is_revoked(deploy, cli):
    rows = small_rows()
    deployment, coordinator, others, _ = pause_for_west(
        deploy, rows, round_seconds=0.5, lost_seconds=4
    )
    assert "No answer comes from west" in coordinator.ends(1)
    cli("revoke", deployment.folder.path, WEST)
    deployment.amend(small_study("fusion-sealed"))
    for process in [deployment.serve(), *others]:
        process.ends()
    assert_as_without_noise(deployment, {site: rows[site] for site in SITES[:3]})
