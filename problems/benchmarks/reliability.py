"""How often each solver is right, undecided, or claims what is not so.

python -m problems.benchmarks.reliability [known] [against_peers] [small] [large] [paths]
    [family] [large_family] [linear_models] [with_nu] [general_qps] [every_backend] [kernels]
    [shuffled_frames]
"""

import os
import warnings
from collections import Counter, defaultdict
from dataclasses import replace
from functools import partial
from itertools import product

import cvxopt
import cvxpy as cp
import numpy as np
from joblib.externals.loky import BrokenProcessPool, get_reusable_executor
from sklearn.svm import SVC

import svmqp
from problems.benchmarks import kernel_cases, nu, shuffled
from problems.benchmarks.measuring import heading, row, run_parts
from tests.oracles.awkward import Case, generate
from tests.oracles.awkward_family import generate_member, member_verdict
from tests.oracles.general_qps import generate_qp, qp_verdict
from tests.oracles.known_answers import hard_margins
from tests.oracles.linear_models import generate_model, model_verdict
from tests.oracles.verdicts import objective, verdict

KINDS = ("hard", "soft", "expected", "chance")
OUTCOMES = ("right", "undecided", "false")
# A peer is not held to 1e-6: its "optimal" counts as false only if it is 1% out.
PEER_TOLERANCE = 1e-2


def through_cvxpy(solver, case):
    """Each peer gives a plane that it calls optimal, "infeasible", or None if it makes no claim."""
    problem, w, b = case.problem().to_cvxpy()
    limits = {"time_limit": 2.0} if solver != "PIQP" else {}
    try:
        problem.solve(solver, **limits)
    except (cp.SolverError, ValueError):
        return None
    if problem.status == "optimal":
        return w.value, float(b.value)
    return "infeasible" if problem.status == "infeasible" else None


def through_cvxopt(case):
    try:
        result = cvxopt.solvers.qp(**case.problem().qp().to_cvxopt(), options={"show_progress": 0})
    except (ValueError, ArithmeticError):
        return None
    u = np.append([0.0] * (not case.intercept), np.ravel(result["x"]))
    return (u[1 : 1 + case.X.shape[1]], u[0]) if result["status"] == "optimal" else None


def through_svc(case):
    if not case.intercept:
        return None
    fitted = SVC(kernel="linear", C=1e10 if case.kind == "hard" else case.C, max_iter=200_000)
    try:
        fitted.fit(case.X, case.y, sample_weight=case.weight)
    except ValueError:
        return None
    plane = fitted.coef_[0], fitted.intercept_[0]
    # SVC cannot say "infeasible", so a plane that fails to separate is no claim.
    no_claim = fitted.fit_status_ or objective(case, *plane) == np.inf
    return None if no_claim else plane


PEERS = {
    name: partial(through_cvxpy, name.upper()) for name in ("HiGHS", "Clarabel", "PIQP", "OSQP")
}
PEERS |= {"cvxopt": through_cvxopt, "`SVC`": through_svc}


def claim_of(peer, case):
    """Each peer runs in another process, because some crash or hang on these cases."""
    pool = get_reusable_executor(max_workers=1, initializer=silence)
    try:
        return pool.submit(peer, case).result(timeout=20)
    except (BrokenProcessPool, TimeoutError):
        pool.shutdown(kill_workers=True)
        return None


def silence():
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


def peer_verdict(case, claim, ours):
    """A claim is false only where a better point, or a checked witness, refutes it."""
    if claim is None:
        return "undecided"
    if isinstance(claim, str):
        return "false" if case.separable or case.kind != "hard" else "right"
    reached = objective(case, *claim)
    close = reached < np.inf and reached <= ours.certificate.upper * (1 + PEER_TOLERANCE)
    return "right" if close else "false"


def tally(title, cases, peers):
    counts = {name: Counter() for name in ("svmqp", *peers)}
    for case in cases:
        ours = svmqp.solve(case.problem(), time_limit=20)
        counts["svmqp"][verdict(case, ours)] += 1
        for name, peer in peers.items():
            counts[name][peer_verdict(case, claim_of(peer, case), ours)] += 1
    for name, count in counts.items():
        report(title, count, name)


def report(title, verdicts, solver="svmqp"):
    count = Counter(verdicts)
    row(title, solver, *(f"{count[outcome]:,}" for outcome in OUTCOMES))


def known_cases():
    for name, (X, y, margin) in hard_margins().items():
        signs = np.where(y == y.max(), 1.0, -1.0)
        yield Case(name, "hard", X.astype(float), signs, separable=margin is not None)


def known():
    cases = list(known_cases())
    tally(f"{len(cases)} known hard margins", cases, PEERS)


def against_peers():
    for kind in KINDS[:2]:
        tally(f"200 small, {kind}", (generate(kind, seed) for seed in range(200)), PEERS)


def small():
    for kind in KINDS:
        tally(f"1,000 small, {kind}", (generate(kind, seed) for seed in range(1000)), {})


def large():
    """Working sets, subsamples, the compiled loops and the matrix-free step."""
    for size, count in (("tall", 50), ("wide", 25)):
        cases = (generate(kind, seed, size) for kind in KINDS for seed in range(count))
        tally(f"{4 * count} {size}, all four", cases, {})
    for kind, size in (("expected", "very tall"), ("soft", "fairly wide"), ("hard", "fairly wide")):
        tally(f"50 {size}, {kind}", (generate(kind, seed, size) for seed in range(50)), {})


def paths():
    """Warm starts: five values that end at each case's own C."""
    count = Counter()
    for kind, size in product(KINDS[1:3], ("small", "tall", "wide", "fairly wide")):
        for case in (generate(kind, seed, size) for seed in range(100, 115)):
            values = case.C / 2.0 ** np.arange(5)
            found = svmqp.path(case.problem(), C=values, time_limit=20)
            count.update(verdict(replace(case, C=s.problem.C), s) for s in found)
    report("120 paths of five, soft and expected", count)


def members(size, count):
    cases = (generate_member(seed, size) for seed in range(5000, 5000 + count))
    found = (
        member_verdict(member, plane, svmqp.solve(member.problem(), time_limit=20))
        for member, plane in cases
    )
    report(f"{count:,} {size}, the whole family", found)


def family():
    members("small", 2000)


def large_family():
    members("tall", 100)
    members("wide", 30)


def linear_models():
    """Free weights, groups, smooth losses and constrained hard margins, on raw columns."""
    cases = [generate_model(seed) for seed in range(5000, 5500)]
    found = (model_verdict(case, svmqp.solve(case.problem(), time_limit=20)) for case in cases)
    report(f"{len(cases)} linear models", found)


def with_nu():
    cases = [nu.generate(kind, seed) for kind in nu.KINDS for seed in range(5000, 5040)]
    report(f"{len(cases)} with ν", (nu.verdict(case)[0] for case in cases))


def general_qps():
    cases = [generate_qp(seed) for seed in range(6000, 6400)]
    found = (qp_verdict(case, svmqp.solve(case.qp, time_limit=20)) for case in cases)
    report(f"{len(cases)} general QPs", found)


def every_backend():
    cases = [*known_cases(), *(generate("hard", seed) for seed in range(36))]
    counts = defaultdict(Counter)
    for case in cases:
        for name in svmqp.backends(problem := case.problem()):
            counts[name][verdict(case, svmqp.solve(problem, name, time_limit=0.5))] += 1
    for name, count in counts.items():
        report(f"{count.total()} hard margins, known and small", count, f"svmqp with `{name}`")


def kernels():
    found = list(kernel_cases.verdicts())
    report(f"{len(found)} with kernels, every backend", found)


def shuffled_frames():
    found = list(shuffled.verdicts())
    report(f"{len(found)} on shuffled Dask frames", found)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    heading("Cases", "Solver", "Right", "Undecided", "False claims")
    run_parts(
        known, against_peers, small, large, paths, family, large_family, linear_models, with_nu,
        general_qps, every_backend, kernels, shuffled_frames,
    )  # fmt: skip
