import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import dump_svmlight_file

from svmqp import InputError
from svmqp.io import read_gsu, read_libsvm

MEANS, LABELS = "a 1:0.5 3:-1.2\nb 2:1\n", "b -1\na +1\n"


@pytest.fixture
def saved(tmp_path):
    def saved(*texts):
        paths = [tmp_path / f"file{k}" for k in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        return paths

    return saved


@pytest.mark.parametrize("zero_based", [False, True])
def test_what_scikit_learn_writes_is_read_back(tmp_path, zero_based):
    X = sp.random_array((30, 8), density=0.3, rng=0).toarray()
    y, path = np.arange(30) % 3, str(tmp_path / "data")
    dump_svmlight_file(X, y, path, zero_based=zero_based, comment="note", query_id=y)
    read_X, read_y = read_libsvm(path)
    assert sp.issparse(read_X)
    assert_allclose(read_X.toarray(), X, rtol=1e-15)
    assert_array_equal(read_y, y)


def test_a_test_file_is_cut_or_padded(saved):
    (path,) = saved("+1 3:2 1:1 # unsorted\r\n\r\n-1\r\n")
    assert read_libsvm(path, 2)[0].toarray().tolist() == [[1, 0], [0, 0]]
    assert read_libsvm(path, 4)[0].toarray().tolist() == [[1, 0, 2, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 2:high", "Line 2: '2:high'"),
        ("1 2:nan", "Line 2: '2:nan'"),
        ("1 2:1 2:3", "Line 2 gives the same index twice"),
        ("1:1 2:3", "Line 2 must start with a label"),
        ("1 99999999999:1", "the limit is"),
        (f"1 {2**63 + 5}:1", "Line 2 has an index that is too large"),
        ("1,3 2:1", "Line 2 has several labels, 1,3. Multi-label"),
    ],
)
def test_a_bad_line_is_named(saved, line, message):
    with pytest.raises(InputError, match=message):
        read_libsvm(*saved(f"1 1:1\n{line}\n"))


@pytest.mark.parametrize(
    ("entries", "isotropic", "expected"),
    [
        ("1,1:4 1,3:1 3,1:1 3,3:9", False, [[4, 0, 1], [0, 0, 0], [1, 0, 9]]),
        ("1,1:4 3,3:9", False, np.diag([4, 0, 9])),
        ("1,1:4", False, np.diag([4, 0, 0])),
        ("1,1:4", True, 4 * np.eye(3)),
    ],
)
def test_gsu_files_are_joined_on_their_ids(saved, entries, isotropic, expected):
    data, y, ids = read_gsu(*saved(MEANS, LABELS, f"b\na {entries}\n"), isotropic=isotropic)
    assert (ids, y.tolist()) == (["a", "b"], [1, -1])
    assert_array_equal(sp.csr_array(data.mean).toarray(), [[0.5, 0, -1.2], [0, 1, 0]])
    assert_allclose(data.covariances(), [expected, np.zeros((3, 3))], atol=1e-14)


@pytest.mark.parametrize(
    ("labels", "covariances", "message"),
    [
        ("c 1\n", "a\nb\n", "No id is in every file"),
        (LABELS, "a 1,1:2\nb 1,1:1\n", "--isotropic if that is the variance of every feature"),
        (LABELS, "a\nb 1,1:1 1,2:2 2,1:2 2,2:1\n", "not positive semidefinite"),
        (LABELS + "a 1\n", "a\nb\n", "More than one line has the id 'a'"),
        (LABELS, "a\nb 1,1:-1\n", "Line 2 has a negative variance"),
    ],
)
def test_gsu_files_that_disagree_are_refused(saved, labels, covariances, message):
    with pytest.raises(InputError, match=message):
        read_gsu(*saved(MEANS, labels, covariances))


def test_gsu_rows_that_a_file_lacks_are_counted(saved):
    with pytest.warns(UserWarning, match="1 line of the (means|labels)") as told:
        data, y, ids = read_gsu(*saved(MEANS, "c 1\nb -1\n", "b 2,2:4\n"))
    assert (ids, y.tolist(), data.spread([0, 1, 0]).tolist(), len(told)) == (["b"], [-1], [2], 2)


def test_singular_covariances_rounded_to_six_digits_are_read(saved):
    F = np.random.default_rng(0).normal(size=(2, 3, 1)) * [[1], [100], [0.01]]
    cov = F @ F.mT
    lines = (" ".join(f"{i + 1},{j + 1}:{c:g}" for (i, j), c in np.ndenumerate(m)) for m in cov)
    data = read_gsu(*saved(MEANS, LABELS, "a {}\nb {}\n".format(*lines))).data
    assert_allclose(data.covariances(), cov, rtol=2e-5)


def test_a_covariance_may_be_asymmetric_in_its_sixth_digit(saved):
    entries = "a 1,1:4 1,2:1.23456 2,1:1.23457 2,2:9\nb\n"
    data = read_gsu(*saved(MEANS, LABELS, entries)).data
    assert_allclose(data.covariances()[0, :2, :2], [[4, 1.234565], [1.234565, 9]])


def test_a_test_file_that_does_not_show_its_first_index(saved):
    bare, stated = saved("1 1:5\n", "# Column indices are zero-based\n1 1:5\n")
    with pytest.warns(UserWarning, match="first_index"):
        read_libsvm(bare, 3)
    for X, _ in (read_libsvm(bare, 3, first_index=0), read_libsvm(stated, 3)):
        assert X.toarray().tolist() == [[0, 5, 0]]


def test_a_precomputed_kernel_is_pointed_out(saved):
    with pytest.warns(UserWarning, match="precomputed kernel"):
        read_libsvm(*saved("1 0:1 1:4 2:1\n-1 0:2 1:1 2:3#note\n"))
