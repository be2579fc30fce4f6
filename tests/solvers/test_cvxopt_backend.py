import cvxopt
import numpy as np
import pytest
from cvxopt import misc

import svmqp
from svmqp.builders.forms.cones import with_cones, without_cones
from svmqp.builders.forms.qp import cvxopt_matrix
from svmqp.builders.forms.quadratic import primal_qp
from svmqp.solvers.outside.cvxopt_kkt import schur_solver


@pytest.mark.parametrize("cones", [False, True])
def test_the_steps_are_those_of_cvxopts_own_factorisation(noisy, cones):
    program = svmqp.ChanceConstrained(*noisy).program
    qp, rng = primal_qp(program), np.random.default_rng(0)
    G, _, dims, heads = with_cones(program, qp) if cones else without_cones(qp, 30)
    A = np.pad(rng.standard_normal((2, 3)), ((0, 0), (1, 30)))
    s, z = rng.uniform(0.1, 1, (2, G.shape[0]))
    s[heads] += 3
    z[heads] += 3
    scaling = misc.compute_scaling(*map(cvxopt.matrix, (s, z, 0 * s)), dims)
    theirs = misc.kkt_ldl(cvxopt_matrix(G), dims, cvxopt.matrix(A))(scaling, cvxopt_matrix(qp.Q))
    sides = [rng.standard_normal(size) for size in (34, 2, len(s))]
    steps = []
    for solve in (theirs, schur_solver(qp.Q, G, A, 4)(scaling)):
        vectors = [cvxopt.matrix(side) for side in sides]
        solve(*vectors)
        steps.append(np.vstack(vectors))
    assert steps[1] == pytest.approx(steps[0], abs=1e-9)
