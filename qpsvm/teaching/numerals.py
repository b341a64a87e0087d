"""Numbers and sums of terms, spelled as formulas."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

_LARGEST_DENOMINATOR = 1000
_ROUNDING = 2e-12  # One number in a million lies this close to such a fraction by chance.


@dataclass(frozen=True)
class Numerals:
    """Spells a number to `digits` figures or, if `exact`, as the fraction or root that it is."""

    exact: bool = False
    digits: int = 5

    def __call__(self, value: float) -> str:
        if math.isnan(value):
            return '"undefined"'
        sign, size = "−" if value < 0 else "", abs(float(value))
        if size == math.inf:
            return sign + "∞"
        return sign + ((self.exact and _closed_form(size)) or _decimal(size, self.digits))

    def factor(self, value: float) -> str:
        """The number, in brackets if it is negative."""
        return f"({self(value)})" if value < 0 else self(value)

    def vector(self, values: Iterable[float]) -> str:
        parts = [self(value) for value in values]
        return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"

    def sum(self, terms: Iterable[tuple[float, str]]) -> str:
        """Pairs of a coefficient and a symbol, such as `3 w_1 − w_2 + b`. Zeros are left out."""
        text = ""
        for coefficient, symbol in terms:
            if coefficient:
                size = self(abs(coefficient))
                term = symbol if size == "1" and symbol else f"{size} {symbol}".strip()
                text += (" − " if coefficient < 0 else " + ") + term
        return ("−" if text.startswith(" −") else "") + text[3:] if text else "0"


decimal = Numerals()


def counted(count: int, noun: str) -> str:
    """Such as "1 row" or "5,000 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _decimal(size: float, digits: int) -> str:
    if 10**digits <= size < 1e7:
        return f"{size:.0f}"
    mantissa, _, exponent = f"{size:.{digits}g}".partition("e")
    if not exponent:
        return mantissa
    power = f"10^{int(exponent)}".replace("-", "−")
    return power if mantissa == "1" else f"{mantissa}×{power}"


def _fraction(size: float) -> Fraction | None:
    near = Fraction(size).limit_denominator(_LARGEST_DENOMINATOR)
    return near if size < 1e4 and abs(near - size) <= _ROUNDING * size else None


def _closed_form(size: float) -> str | None:
    if not 1e-4 < size < 1e4:
        return None
    if (ratio := _fraction(size)) is not None:
        is_decimal = ratio.denominator % 5 == 0 and 1000 % ratio.denominator == 0
        return f"{float(ratio):.10g}" if is_decimal else str(ratio)
    if (square := _fraction(size * size)) is None:
        return None
    # sqrt(p / q) = sqrt(p q) / q, with the largest square taken out of the root.
    inside = square.numerator * square.denominator
    outside = next(k for k in range(math.isqrt(inside), 0, -1) if inside % (k * k) == 0)
    ratio, inside = Fraction(outside, square.denominator), inside // outside**2
    if not 1 < inside < 100 or ratio.denominator > 100:
        return None
    top = f"{'' if ratio.numerator == 1 else ratio.numerator}√{inside}"
    return top if ratio.denominator == 1 else f"{{{top}}}/{{{ratio.denominator}}}"
