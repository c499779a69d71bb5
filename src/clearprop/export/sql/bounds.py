"""What is known of a number before the query runs, so that only risky operations are guarded.

Bounds are computed in the same floating point as the numbers themselves. Rounding is monotonic,
so an operation whose bounds neither overflow nor underflow cannot do so either.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass

LARGEST, SMALLEST = sys.float_info.max, math.ulp(0)
PRECISION = 2.0**-54
"""A sum that is not zero is at least this share of either of its two terms."""


@dataclass(frozen=True, slots=True)
class Bounds:
    low: float = -LARGEST
    high: float = LARGEST
    floor: float = SMALLEST
    """The number is zero, or at least this far from it."""

    @classmethod
    def exactly(cls, value: float) -> Bounds:
        return cls(value, value, abs(value) or math.inf)

    @property
    def least(self) -> float:
        return max(self.floor, self.low, -self.high)

    @property
    def most(self) -> float:
        return max(-self.low, self.high)

    @property
    def safe(self) -> bool:
        return self.least > 0 and self.most < math.inf

    def __neg__(self) -> Bounds:
        return Bounds(-self.high, -self.low, self.floor)

    def __add__(self, other: Bounds) -> Bounds:
        floors = [each.least for each in (self, other) if each.low > 0 or each.high < 0]
        floor = max(floors, default=min(self.least, other.least)) * PRECISION
        return Bounds(self.low + other.low, self.high + other.high, max(floor, SMALLEST))

    def __mul__(self, other: Bounds) -> Bounds:
        corners = [a * b for a in (self.low, self.high) for b in (other.low, other.high)]
        return Bounds(min(corners), max(corners), self.least * other.least)

    def __truediv__(self, other: Bounds) -> Bounds:
        most = self.most / other.least
        return Bounds(0 if min(self.low, other.low) >= 0 else -most, most, self.least / other.most)

    def either(self, other: Bounds, low: Pick = min, high: Pick = max) -> Bounds:
        """Of a number that is one of the two."""
        floor = min(self.least, other.least)
        return Bounds(low(self.low, other.low), high(self.high, other.high), floor)


Pick = Callable[[float, float], float]

RULES: dict[str, Callable[..., Bounds]] = {
    "add": Bounds.__add__,
    "subtract": lambda a, b: a + -b,
    "multiply": Bounds.__mul__,
    "divide": Bounds.__truediv__,
    "negative": Bounds.__neg__,
    "absolute": lambda a: Bounds(0, a.most, a.least),
    "less": lambda a, b: Bounds(0, 1, 1),
    "where": lambda condition, a, b: a.either(b),
    "maximum": lambda a, b: a.either(b, low=max),
    "minimum": lambda a, b: a.either(b, high=min),
    "exp": lambda a: Bounds(math.exp(a.low) / 2, math.exp(a.high) * 2),
    "log": lambda a: Bounds(-750, 750, PRECISION),
    "sqrt": lambda a: Bounds(math.sqrt(max(a.low, 0)), math.sqrt(a.high), math.sqrt(a.least)),
    "tanh": lambda a: Bounds(-1, 1, max(math.tanh(a.least) / 2, SMALLEST)),
    "floor": lambda a: Bounds(a.low - 1, a.high, 1),
}
"""The bounds of each operation's result, from its operands'."""
