"""Time a job, and print Markdown tables."""

import os
import platform
import sys
import time
from importlib.metadata import version

from svmqp import solve


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def best_of(repeats, function, *arguments):
    """The shortest time, and the result. Repeats stop once they have taken five seconds."""
    times = []
    while len(times) < repeats and sum(times) < 5:
        began = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - began)
    return min(times), result


def in_turns(*timers):
    """Each timer's shortest time. They take turns, so that a slow spell of the machine hits all."""
    rounds, began = [], time.perf_counter()
    while len(rounds) < 3 or (len(rounds) < 40 and time.perf_counter() - began < 6):
        rounds.append([timer() for timer in timers])
    return [min(times) for times in zip(*rounds, strict=True)]


def once(function, *arguments):
    return best_of(1, function, *arguments)[0]


def proved(problem):
    """Its solution. A time counts only if that is optimal."""
    solution = solve(problem)
    assert solution.status == "optimal", solution.message
    return solution


def built_and_proved(build):
    return proved(build())


def duration(seconds):
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def machine(*packages):
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    python = platform.python_version()
    return f"{platform.machine()}, {os.cpu_count()} cores, Python {python}, {versions}"


def run_parts(*parts):
    """Run the functions named on the command line, or else all of them."""
    by_name = {part.__name__: part for part in parts}
    for name in sys.argv[1:] or by_name:
        if name not in by_name:
            raise SystemExit(f"There is no part {name!r}; choose from {', '.join(by_name)}.")
        by_name[name]()
