"""Text that is safe to print: it controls no terminal, and stdout can encode it."""

import sys

# What stands for each of svmqp's own symbols where stdout lacks it, as cp1252 does.
_SPELLINGS = {
    "½": "1/2 ", "‖": "||", "²": "^2", "ᵀ": "'", "ᵢ": "_i", "₁": "_1", "·": ".",
    "×": "x", "±": "+/-", "…": "...", "⋮": ":", "⋱": ".", "≥": ">=", "≤": "<=", "√": "sqrt",
    "∑": "sum", "∞": "inf", "Σ": "Sigma", "Φ": "Phi", "α": "alpha", "δ": "delta", "ε": "epsilon",
    "η": "eta", "κ": "kappa", "λ": "lambda", "ξ": "xi",
    "φ": "phi", "ℓ": "l", "ö": "o",
}  # fmt: skip


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a terminal obeys none of them."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def for_stdout(text: str) -> str:
    """One printable line, with each character that stdout cannot encode spelled in ASCII."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return "".join(
        c if c.encode(encoding, "ignore") else _SPELLINGS.get(c, ascii(c)[1:-1])
        for c in printable(text)
    )
