"""A loss near a point, which is all that a site ever tells of it."""

from dataclasses import dataclass

from fedmtl_common.arrays import Array


@dataclass(frozen=True)
class Quadratic:
    """The summed loss near `centre`: loss − score·δ + δᵀ·information·δ/2, with δ = θ − centre."""

    centre: Array
    loss: float
    score: Array
    information: Array

    def about(self, centre: Array) -> "Quadratic":
        """The same function, written about another centre."""
        step = centre - self.centre
        pull = self.information @ step
        loss = self.loss + float((pull / 2 - self.score) @ step)
        return Quadratic(centre, loss, self.score - pull, self.information)

    def __add__(self, other: "Quadratic") -> "Quadratic":
        """Both are about the same centre."""
        score, information = self.score + other.score, self.information + other.information
        return Quadratic(self.centre, self.loss + other.loss, score, information)

    def __sub__(self, other: "Quadratic") -> "Quadratic":
        return self + Quadratic(other.centre, -other.loss, -other.score, -other.information)
