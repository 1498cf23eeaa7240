"""A site in a sealed study: masked sums in each round, then its own fit as under fusion."""

import hashlib
import hmac
import logging
from functools import cached_property
from pathlib import Path

import numpy as np

from fedmtl_client.fitting.likelihood import Likelihood
from fedmtl_client.methods.fusion import FusionSite
from fedmtl_client.methods.sealed.answers import Answers
from fedmtl_client.methods.sealed.survey import Survey
from fedmtl_client.methods.sealed.terms import Terms
from fedmtl_client.methods.sealed.units import odd_units
from fedmtl_client.privacy.masks import Masks, public_key, split_keys
from fedmtl_client.privacy.noise import Noise
from fedmtl_client.privacy.screening import Screened
from fedmtl_client.privacy.shared_view import Withheld
from fedmtl_common.arrays import Array, require, require_numbers
from fedmtl_common.errors import FedmtlError, ProtocolError
from fedmtl_common.methods.base import Outcome
from fedmtl_common.methods.fusion import Prior
from fedmtl_common.methods.sealed import (
    Groundwork,
    MaskedSums,
    OpenedTotals,
    PublicKey,
    Query,
    Stage,
)
from fedmtl_common.methods.sealed.words import Wide, layout
from fedmtl_common.threads import unlocked_property
from fedmtl_common.wording import count

log = logging.getLogger("fedmtl")

# How many of a site's own rows the study's residual variance is worth.
_RESIDUAL_DOF = 10.0


class SealedSite(FusionSite):
    _groundwork: Groundwork | None = None
    _masks: Masks | None = None
    _terms: Terms | None = None

    def contribute(self) -> PublicKey | Withheld:  # type: ignore[override]
        if self._study.method.name not in self._policy.methods:
            return Withheld(f"the policy does not allow the method {self._study.method.name}")
        self._survey  # noqa: B018 (a fault in the policy shows now, not in the first round)
        return PublicKey(public_key(self._private))

    def describe(self, upload: object) -> str:
        return (
            "It is a public key, and holds no data. Then one masked message a round, usually for 6 "
            f"to 25 rounds and at most {self._policy.max_rounds:,}. By itself each is random "
            "bytes; only its total with the other sites' can be opened. The totals hold the number "
            "of rows, and show how the terms vary with each other and with the target. The noise "
            "below is that of the totals, to which this site adds its share."
        )

    def keep_state_in(self, folder: Path) -> None:
        self._answers.folder = folder

    @property
    def key_fingerprint(self) -> str | None:
        return self._groundwork.fingerprint if self._groundwork else None

    @property
    def directions_kept(self) -> None:
        return None

    @property
    def shared_rows(self) -> Screened:
        return self._terms.rows if self._terms else self._survey.rows

    def answer(self, task: Query) -> MaskedSums:
        if task.groundwork is not None:
            require(task.groundwork.digest == task.basis, "its groundwork is not the one it names")
            self._take_up(task.groundwork)
        groundwork = self._groundwork
        if (words := self._answers.find(task)) is None:
            if groundwork is None or groundwork.digest != task.basis:
                return MaskedSums(task.digest, b"")
            self._answers.count_draw(groundwork, self._policy.max_uploads)
            self._answers.keep(task, words := self._masked(task, groundwork))
        return MaskedSums(task.digest, words)

    def caveats(self, outcome: Outcome) -> tuple[str, ...]:
        """The coordinator cannot compare the sites' units, so each site looks at its own."""
        assert isinstance(outcome, OpenedTotals)
        return outcome.caveats + odd_units(self._study, self.own_moments, outcome.groundwork)

    @cached_property
    def _answers(self) -> Answers:
        return Answers()

    @cached_property
    def _survey(self) -> Survey:
        study, policy = self._study, self._policy
        return Survey(study, policy, Screened.of(self._rows, study, policy))

    @unlocked_property
    def _likelihood(self) -> Likelihood:
        if (terms := self._terms) and terms.placed and terms.rows.whole:
            return terms.placed.likelihood.on(terms.placed.likelihood.moments.scale)
        return Likelihood.of(self._rows, self._study)

    @cached_property
    def _private(self) -> bytes:
        """It follows all else that decides an answer, so a changed table has new masks."""
        parts = {
            name: hashlib.sha256() for name in ("values", "target", "weight", "person", "extra")
        }
        for batch in self._rows:
            for name, digest in parts.items():
                if (column := getattr(batch, name)) is not None:
                    digest.update(np.where(np.isnan(column), np.nan, column + 0.0).tobytes())
        policy = self._policy.rules.encode()
        content = b"".join(
            [self._study.digest, *(part.digest() for part in parts.values()), policy]
        )
        return hmac.digest(self._secret, b"fedmtl key\0" + content, "sha256")

    def _noise(self, groundwork: Groundwork) -> Noise:
        seed = hmac.digest(self._private, b"fedmtl noise\0" + groundwork.digest, "sha256")
        return Noise(np.random.default_rng(int.from_bytes(seed)), self._policy.strength)

    def _take_up(self, groundwork: Groundwork) -> None:
        if self._groundwork is not None and self._groundwork.digest == groundwork.digest:
            return
        groundwork.check(len(self._study.encoding.terms))
        if self._masks is None or self._masks.keys != groundwork.keys:
            self._masks = Masks.agree(self._private, groundwork.keys)
            if self._answers.folder:
                log.info(
                    "The keys of the %s have the fingerprint %s. Every site should see the same.",
                    count(groundwork.sites, "site"),
                    groundwork.fingerprint,
                )
        if groundwork.stage > Stage.MOMENTS and groundwork.people < self._policy.min_rows:
            raise FedmtlError(
                f"the policy's min_rows is {self._policy.min_rows}, and all the sites together "
                f"have {groundwork.people}; the study needs more sites or rows"
            )
        self._groundwork, self._terms = groundwork, None
        if groundwork.stage is Stage.FIT:
            self._terms = Terms(self._survey, groundwork, self._noise(groundwork))

    def _masked(self, query: Query, groundwork: Groundwork) -> bytes:
        assert self._masks is not None
        for trial in (query.plain, query.shrunk):
            require((trial is None) == (self._terms is None), "its trials do not suit its stage")
            if trial is not None:
                trial.check(len(groundwork.rough.used))
        words = layout(query, groundwork, len(self._study.encoding.terms))
        if isinstance(words, Wide):
            plain = words.encode(self._survey.moments(self._noise(groundwork)))
        elif self._terms is None:
            plain = words.encode(self._survey.gram(groundwork, self._noise(groundwork)))
        else:
            plain = words.encode(self._terms.sums(query))
        return self._masks.cover(plain, words, query.digest)

    def _prior(self, totals: Outcome) -> Prior:
        """From the other sites: the totals, less this site's terms if they are among them."""
        assert isinstance(totals, OpenedTotals)
        groundwork, trial = totals.groundwork, totals.trial
        groundwork.check(len(self._study.encoding.terms))
        if groundwork.scale is None:
            raise ProtocolError("its groundwork has no scale")
        trial.check(size := len(groundwork.scale.used))
        require_numbers("the precision", precision := totals.precision, size, size)
        require_numbers("the gradient", gradient := totals.gradient, size)
        require(totals.dof > 0, "the prior's degrees of freedom are impossible")
        if public_key(self._private) in split_keys(groundwork.keys):
            self._take_up(groundwork)
            assert self._terms is not None
            own, _ = self._terms.marginal(trial)
            precision, gradient = precision - own.precision, gradient - own.pulls(trial.mean)[0]
        covariance = _inverse(precision, floor=totals.precision.diagonal())
        mean = trial.mean + covariance @ gradient
        # A t's heavy tails add to its variance, so its scale is narrowed to make room for them.
        covariance += np.diag(trial.variances) * totals.dof / (totals.dof + 2)
        return Prior(
            groundwork.scale,
            np.ones(1),
            mean[None],
            covariance,
            totals.dof,
            trial.residual_variance,
            _RESIDUAL_DOF,
        )


def _inverse(precision: Array, floor: Array) -> Array:
    """Where one site is nearly the whole total, the rest may be less than the rounding error."""
    require(floor.min() > 0, "the precision is impossible")
    units = np.outer(floor, floor) ** -0.5
    strengths, axes = np.linalg.eigh(precision * units)
    return np.asarray(axes / np.maximum(strengths, 1e-10) @ axes.T * units)
