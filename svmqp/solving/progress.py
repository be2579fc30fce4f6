"""A progress bar that follows the gap, digit by digit, down to the tolerance."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from svmqp.data.arrays import TINY
from svmqp.solvers.run import Checkpoint


@contextmanager
def gap_display(backend: str, tol: float) -> Iterator[Callable[[Checkpoint], None]]:
    """Show the bar on stderr, and give the function that moves it."""
    digits = max(-math.log10(tol), 1.0)
    columns = (
        TextColumn(backend),
        BarColumn(24),
        TextColumn("{task.description}"),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=digits)

        def show(point: Checkpoint) -> None:
            reached = -math.log10(min(max(point.gap, TINY), 1.0))
            gap = f"gap {point.gap:.1e}" if point.certified else f"gap about {point.gap:.0e}"
            text = f"{gap}, tol {tol:g}, iteration {point.iteration}"
            bar.update(task, completed=min(reached, digits), description=text)

        yield show
