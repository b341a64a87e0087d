"""One spelling for each formula, shown as plain text or as MathML.

A formula is Unicode text with four additions: `x_i` and `x^2` (braces around anything longer),
`3/8` and `{a}/{b}` for fractions, and `"words"`. Prose holds formulas between dollar signs and
key terms between asterisks. Users' text enters prose only through `literal`.
"""

import re
import unicodedata
from collections.abc import Iterator
from html import escape

_SCRIPT = r"(?:\{[^{}]*\}|−?\d+|[a-z]+|[+−*])"
_TOKEN = re.compile(
    r"(?P<space> *)(?:\{(?P<top>[^{}]*)\}/\{(?P<bottom>[^{}]*)\}|(?P<ratio>\d+/\d+)"
    r'|√(?P<root>\d+)|(?P<number>\d+(?:\.\d+)?)|"(?P<words>[^"]*)"|(?P<symbol>max|min|exp|tanh|\S))'
    rf"(?:_(?P<sub>{_SCRIPT}))?(?:\^(?P<sup>{_SCRIPT}))?"
)
_PROSE = re.compile(r"\\(?P<plain>.)|\$(?P<maths>[^$]+)\$(?P<stop>[.,;:)]?)|\*(?P<term>[^*]+)\*")
_BINARY = "+−=≤≥<>≈⇒"
_LOWERED = dict(zip("0123456789ijk", "₀₁₂₃₄₅₆₇₈₉ᵢⱼₖ", strict=True))
_RAISED = dict(zip("0123456789+−*()j", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻*⁽⁾ʲ", strict=True))


def printable(value: object, most: int = 40) -> str:
    """A user's label on one line, cut to a width of `most` columns."""
    text = "".join(c if c.isprintable() else " " for c in str(value)[: most + 1])
    while columns_of(text) > most:
        text = text[:-2] + "…"
    return text


def columns_of(text: str) -> int:
    """The text's width, where a Chinese character takes two columns."""
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def literal(value: object, most: int = 40) -> str:
    """Prose that shows a user's text exactly, whatever it contains."""
    return re.sub(r"([\\$*])", r"\\\1", printable(value, most))


def formula_text(formula: str) -> str:
    """The formula with Unicode subscripts and superscripts."""
    return "".join(map(_token_text, _TOKEN.finditer(formula)))


def formula_html(formula: str) -> str:
    """Displayed MathML, in pieces, because browsers do not break a line inside `<math>`."""
    pieces = [""]
    for markup, starts_term in _elements(formula):
        if starts_term:
            pieces.append("")
        pieces[-1] += markup
    return "".join(f'<math displaystyle="true">{piece}</math>' for piece in pieces)


def prose_text(prose: str) -> str:
    return _PROSE.sub(
        lambda m: m["plain"] or m["term"] or formula_text(m["maths"]) + m["stop"], prose
    )


def prose_html(prose: str) -> str:
    parts, done = [], 0
    for m in _PROSE.finditer(prose):
        parts.append(escape(prose[done : m.start()] + (m["plain"] or "")))
        if m["term"]:
            parts.append(f"<em>{escape(m['term'])}</em>")
        elif m["maths"]:
            parts.append(f'<span class="inline"><math>{_row(m["maths"])}</math>{m["stop"]}</span>')
        done = m.end()
    return "".join(parts) + escape(prose[done:])


def _token_text(m: re.Match[str]) -> str:
    if m["top"]:
        sides = (formula_text(m[side]) for side in ("top", "bottom"))
        text = "/".join(f"({side})" if " " in side else side for side in sides)
    else:
        text = m["ratio"] or m["number"] or m["words"] or m["symbol"] or f"√{m['root']}"
    for mark, script, small in (("_", m["sub"], _LOWERED), ("^", m["sup"], _RAISED)):
        if script and set(script.strip("{}")) <= set(small):
            text += "".join(small[c] for c in script.strip("{}"))
        elif script:
            text += mark + script
    return m["space"] + text


def _row(formula: str) -> str:
    return f"<mrow>{''.join(markup for markup, _ in _elements(formula))}</mrow>"


def _elements(formula: str) -> Iterator[tuple[str, bool]]:
    """Each token's MathML, and whether a line may break before it."""
    after_operand = after_words = False
    for m in _TOKEN.finditer(formula):
        symbol = m["symbol"] or ""
        binary = bool(symbol) and symbol in _BINARY and after_operand
        markup = _base(m, binary)
        sub, sup = (m[name] and _row(m[name].strip("{}")) for name in ("sub", "sup"))
        if sub or sup:
            tag = "msubsup" if sub and sup else "msub" if sub else "msup"
            tag = "munder" if symbol in ("∑", "max", "min") else tag
            markup = f"<{tag}>{markup}{sub or ''}{sup or ''}</{tag}>"
        if m["space"] and after_operand and not binary and symbol != "×":
            wide = m["words"] or after_words or symbol in ("max", "min")
            markup = f'<mspace width="{0.4 if wide else 0.14}em"></mspace>{markup}'
        yield markup, binary or bool(m["words"] and after_operand)
        after_words = bool(m["words"])
        after_operand = not symbol or symbol not in _BINARY + "([,·×"


def _base(m: re.Match[str], binary: bool) -> str:
    if m["top"]:
        return f"<mfrac>{_row(m['top'])}{_row(m['bottom'])}</mfrac>"
    if m["ratio"]:
        top, bottom = m["ratio"].split("/")
        return f"<mfrac><mn>{top}</mn><mn>{bottom}</mn></mfrac>"
    if m["root"]:
        return f"<msqrt><mn>{m['root']}</mn></msqrt>"
    if m["number"]:
        return f"<mn>{m['number']}</mn>"
    if m["words"]:
        return f"<mtext>{escape(m['words'])}</mtext>"
    symbol = m["symbol"]
    if symbol == "∑":  # Sized by the style sheet, since only a maths font can enlarge it.
        return '<mo class="sum" largeop="false" lspace="0" rspace="0">∑</mo>'
    if symbol.isalpha():
        return f"<mi>{symbol}</mi>"
    shown = escape(symbol).replace("*", "\N{ASTERISK OPERATOR}")
    spacing = {"·": (0.1, 0.1), ",": (0, 0.25), "×": (0.2, 0.2)}.get(symbol, (0, 0))
    left, right = (0.8, 0.8) if symbol == "⇒" else (0.27, 0.27) if binary else spacing
    return f'<mo stretchy="false" lspace="{left}em" rspace="{right}em">{shown}</mo>'
