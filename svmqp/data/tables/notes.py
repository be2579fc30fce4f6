"""What the user is told of the way in which a table was read."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from svmqp.data.tables.pairing import Header, Pairing
from svmqp.data.tables.spellings import looks_like_an_error
from svmqp.display.words import counted, joined, listed

STATE_THEM = "--missing (in Python, the missing= of read_dataset or Gaussians.from_frame)"


def about_stand_ins(counts: Mapping[tuple[str, float], int]) -> Iterator[str]:
    found = [
        f"{mark:.10g} in {name!r} ({counted(n, 'cell')})" for (name, mark), n in counts.items()
    ]
    if found:
        yield (
            f"Read as sentinels for missing values: {joined(found)}. "
            f"If these are real values, state the sentinels, or none, with {STATE_THEM}."
        )


def about_kept(marks: Iterable[tuple[str, float]]) -> Iterator[str]:
    if found := joined(f"{mark:.10g} in {name!r}" for name, mark in marks):
        yield (
            f"Kept as real values, though they look like sentinels: {found}. "
            f"If they mean missing, state that with {STATE_THEM}."
        )


def about_errors(header: Header, pairing: Pairing, stated: Collection[str]) -> Iterator[str]:
    """Errors that could be features, and features that could be errors."""
    guessed = (
        column for name, own in pairing.errors.items() if name not in stated for column in own
    )
    if summaries := [column for column in guessed if column in header.summaries]:
        yield (
            f"Read as errors, and not as features: {listed(summaries)}. To use one as a feature, "
            "name it in --features (in Python, features=)."
        )
    plain = [name for name in pairing.features if name not in header.summaries]
    if strays := list(filter(looks_like_an_error, plain)):
        yield (
            f"Used as features, and not as errors: {listed(strays)}. "
            "To pair one with its value, use --errors VALUE=COLUMN (in Python, errors=)."
        )
    exact = set(pairing.features) - set(pairing.errors)
    # One letter is too little to pair by: dx may as well be a step, and sx a sum.
    short = [name for name in pairing.features if name[:1] in "des" and name[1:] in exact]
    if pairs := ",".join(f"{name[1:]}={name}" for name in short):
        yield (
            f"Used as features: {listed(short)}. "
            f"If they are errors, state that with --errors {pairs} (in Python, errors=)."
        )
