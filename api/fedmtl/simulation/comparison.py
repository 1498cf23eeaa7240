"""Is a study worth it? Each site's held-out error alone, with one model, and with fedmtl."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedmtl.simulation.local import LocalRun
from fedmtl.simulation.pooled import pooled
from fedmtl.simulation.scores import WORTHWHILE, Gain, row_errors, worthwhile
from fedmtl.simulation.sites import reported, suit_threads
from fedmtl_client.fitting.cross_validation import FOLDS, fit_alone, hold_out
from fedmtl_client.fitting.fit import Assessment, Fit
from fedmtl_client.fitting.likelihood import Likelihood
from fedmtl_client.model.model import Model
from fedmtl_client.tables.rows import Rows, gather, row_count
from fedmtl_common.arrays import Array
from fedmtl_common.families.base import Family
from fedmtl_common.study.columns import match_key
from fedmtl_common.study.study import Study
from fedmtl_common.threads import share_out
from fedmtl_common.wording import text_table

# Cross-validation costs a site ten fits, and more sites than this would not change the answer.
MOST_VALIDATED = 1_000


@dataclass(frozen=True, slots=True)
class SiteScore:
    site: str
    rows: int
    """That it trained on."""
    held_out: int
    alone: float
    shared: float
    fedmtl: float


@dataclass(frozen=True)
class Comparison:
    measure: str
    held_out_by: str
    """How the rows were held out, to follow the measure in a sentence."""
    sites: tuple[SiteScore, ...]
    worthwhile: float = WORTHWHILE
    """The least change in the error that counts, as a share of it."""
    trained_on: float = 1.0
    """The share of each site's rows that the scored models were fitted to."""
    flexible_gain: float | None = None
    """The share of the error that curves and pairs would clearly save."""
    unscored: tuple[str, ...] = ()
    """The sites that have no rows to hold out."""

    @classmethod
    def of(
        cls, family: Family, held_out_by: str, scores: Sequence[SiteScore], total_target: float
    ) -> "Comparison":
        rows = sum(score.held_out for score in scores) or 1
        error = sum(score.held_out * score.alone for score in scores) / rows
        least = worthwhile(family, error, total_target / rows)
        return cls(family.words.measure, held_out_by, tuple(scores), least)

    @cached_property
    def overall(self) -> SiteScore:
        """Over all the held-out rows together."""
        counts = [score.held_out for score in self.sites]
        errors = [(score.alone, score.shared, score.fedmtl) for score in self.sites]
        alone, shared, fedmtl = np.average(errors, axis=0, weights=counts).tolist()
        rows = sum(score.rows for score in self.sites)
        return SiteScore("all sites", rows, sum(counts), alone, shared, fedmtl)

    def text(self, most: int = 30) -> str:
        """A table for the terminal, which lists the sites unless there are very many."""
        if not self.sites:
            return "No site has enough rows to hold any out."
        listed = [*self.sites, self.overall] if len(self.sites) <= most else [self.overall]
        rows = [(s.site, s.rows, s.alone, s.shared, s.fedmtl) for s in listed]
        title = f"{self.measure[0].upper()}{self.measure[1:]} {self.held_out_by} (lower is better)"
        return f"{title}\n{text_table(('site', 'rows', 'alone', 'one model', 'fedmtl'), rows)}"


def compare_on_test(
    train: Mapping[str, Rows], test: Mapping[str, Rows], models: Mapping[str, tuple[Model, int]]
) -> Comparison:
    """`models` gives each site's model, and the place of the site's equation in it."""
    first, _ = next(iter(models.values()))
    study, family = first.study, first.family
    shared = fit_alone(Likelihood.of(pooled(study, train.values()), study)).point()
    held_out = {match_key(site): rows for site, rows in test.items()}

    def score(site: str) -> tuple[SiteScore, float]:
        batch, own = gather(held_out[match_key(site)]), Likelihood.of(train[site], study)
        model, place = models[site]
        errors = [
            row_errors(family, batch, _predictor(study, fit, batch.values), fit.threshold)
            for fit in (fit_alone(own).point(), shared)
        ]
        predictor = model.predictor.linear(batch.values, place)
        errors.append(row_errors(family, batch, predictor, model.threshold))
        means = np.mean(errors, 1).tolist()
        return SiteScore(site, own.moments.rows, len(batch), *means), batch.target.sum()

    tested = [site for site in train if match_key(site) in held_out]
    results = share_out(score, tested, suit_threads(study, train.values()))
    scored = reported("Scored", tested, results).values()
    scores, total = [score for score, _ in scored], sum(total for _, total in scored)
    unscored = tuple(site for site in train if match_key(site) not in held_out)
    return replace(Comparison.of(family, "on the test rows", scores, total), unscored=unscored)


def compare_by_folds(run: LocalRun) -> Comparison:
    """All three models are scored on the same rows, each fitted without the same folds."""
    family = next(iter(run.fits.values())).family
    sizes = {name: row_count(site.rows) for name, site in run.sites.items()}
    chosen = to_validate({name: site.rows for name, site in run.sites.items()})
    held = {site: own for site in chosen if (own := run.assess(site))}
    scores = []
    for (site, own), shared in zip(held.items(), _one_model(run, sizes, held), strict=True):
        gain, error = Gain.of(run.fits[site], own), row_errors(family, own.outcomes, shared).mean()
        scores.append(
            SiteScore(site, sizes[site], len(shared), gain.alone, float(error), gain.joined)
        )
    sampled = f" at {len(chosen):,} of the {len(sizes):,} sites" if len(chosen) < len(sizes) else ""
    total = sum(own.outcomes.target.sum() for own in held.values())
    comparison = Comparison.of(family, f"by cross-validation{sampled}", scores, total)
    unscored = tuple(site for site in chosen if site not in held)
    return replace(comparison, trained_on=1 - 1 / FOLDS, unscored=unscored)


def to_validate(sites: Mapping[str, Rows]) -> list[str]:
    """Every site, or of very many some at even steps of size."""
    sizes = {site: row_count(rows) for site, rows in sites.items()}
    if len(sizes) <= MOST_VALIDATED:
        return list(sizes)
    ranked, step = sorted(sizes, key=sizes.__getitem__), len(sizes) / MOST_VALIDATED
    chosen = {ranked[int((place + 0.5) * step)] for place in range(MOST_VALIDATED)}
    return [site for site in sizes if site in chosen]


def _one_model(
    run: LocalRun, sizes: Mapping[str, int], held: Mapping[str, Assessment]
) -> list[Array]:
    """The pooled model's predictors for each site's held-out rows, in its assessment's order."""
    if not held:
        return []
    study = run.state.study
    whole = Likelihood.of(pooled(study, (site.rows for site in run.sites.values())), study)
    folds = np.concatenate(
        [held[site].folds if site in held else np.full(n, -1, np.int8) for site, n in sizes.items()]
    )
    alone = fit_alone(whole)
    _, (predictor,) = hold_out([(whole, alone.refit)], folds, alone.mean)
    rows = np.argsort(folds, kind="stable")[-len(predictor) :]
    owners = np.repeat(np.arange(len(sizes)), list(sizes.values()))[rows]
    ends = np.cumsum([len(own.outcomes) for own in held.values()])
    return np.split(predictor[np.argsort(owners, kind="stable")], ends[:-1])


def _predictor(study: Study, fit: Fit, values: Array) -> Array:
    return study.encoding.design(values, fit.scale) @ fit.coefficients
