"""The backends: five algorithms, adapters for other libraries, and `plan`, which chains them.

A solver is a generator `(program, run) -> candidates`. It yields a candidate when it believes it is
done or must stop, and is resumed if the certificate disagrees. No algorithm calls another.
So where a module says "stop", it yields; if resumed, it goes on with a tighter aim.

The words and letters that every module uses:

    term        One summand of the loss. A row is one term, or two in a regression. Each row of
                G w ≤ h is a term too, with no cap.
    m           A term's shortfall, offset - y(w·x + b). The hinge has its kink at m = 0.
    s           Its spread, sqrt(wᵀΣw), where Σ is the covariance of the row's errors. An exact row
                has none.
    α, cap      A term's multiplier, and its upper bound: C times the row's weight for a hinge.
    a           The loss's slope, which is α without C and the weight.
    softness    The dual subtracts softness·α²/2. It is 0 for a hinge, and not for a squared one.
    μ           The multipliers of G w ≤ h. In `central_path` alone it is the barrier parameter.
    plane       (w, b), also written u.
    band        How far from its kink a term may be and still end on the other side.
    witness     Multipliers that prove that no plane separates the rows.
    polish      Solving exactly for the terms at their kinks, once it is known which they are.
    cell        One stored number of X, and so the unit of work.
"""
