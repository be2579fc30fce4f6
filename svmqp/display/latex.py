"""LaTeX from the Unicode in which svmqp writes its own formulas, and from plain text."""

import re

_SYMBOLS = {
    "½": r"\tfrac12", "‖": r"\|", "²": "^2", "ᵀ": r"^\top", "ᵢ": "_i", "·": r"\cdot",
    "…": r"\cdots", "⋮": r"\vdots", "⋱": r"\ddots", "≥": r"\ge", "≤": r"\le", "√": r"\sqrt",
    "∑": r"\sum_i", "α": r"\alpha", "ξ": r"\xi", "λ": r"\lambda", "κ": r"\kappa", "Σ": r"\Sigma",
    "Φ": r"\Phi", "φ": r"\varphi", "∞": r"\infty", "₁": "_1", "δ": r"\delta", "ε": r"\varepsilon",
    "η": r"\eta", "ℓ": r"\ell", "×": r"\times", "~": r"\sim",
}  # fmt: skip
_TO_LATEX = str.maketrans({symbol: f"{command} " for symbol, command in _SYMBOLS.items()})
_REWRITES = (
    (r"[\\$%#&{}]", " "),  # a user's own loss or penalty may bring a formula
    (r"√\((.*?)\)", r"√{\1}"),
    (r"(\d)e\+?(-?)0*(\d+)", r"\1{\\times}10^{\2\3}"),
    (r"\b([wutαξη])(\d+)", r"\1_{\2}"),
    (r"_eq\b", r"_{eq}"),
    (r"minimise|subject to", r"\\text{\g<0>}"),
    (r"  ", r"\\quad "),
    (
        r"\b(sample|constraint|equality|bound|max|huber|below|above|pull|rows|row) ?",
        r"\\,\\mathrm{\1}\\,",
    ),
)


def prose(text: str) -> str:
    """Anybody's text. Renderers disagree on escapes inside \\text, so it holds none."""
    harmless = re.sub(r"[^\w .,:()=+-]", " ", text)
    return r"\_".join(rf"\text{{{part}}}" for part in harmless.split("_"))


def latex(formula: str) -> str:
    """One of svmqp's own formulas. A name of the user's goes to `prose`."""
    for pattern, replacement in _REWRITES:
        formula = re.sub(pattern, replacement, formula)
    return formula.translate(_TO_LATEX).strip()


def array(columns: str, rows: list[str]) -> str:
    return rf"\begin{{array}}{{{columns}}} " + r" \\ ".join(rows) + r" \end{array}"


def displayed(body: str) -> str:
    return rf"$$ {body} $$"
