import numpy as np
import pytest

import satheory as sa

CHAIN = sa.MarkovChain([[0.7, 0.3], [0.2, 0.8]])


@pytest.mark.parametrize(
    ("name", "root"),
    [
        ("skewed-scalar", [0]),
        ("cyclic-linear", [0.1683638047, 0.3961274396]),
        ("levin", [1, 1]),
        ("two-timescale-2x2", [1, 0]),
    ],
)
def test_reference_fixed_points(name, root):
    np.testing.assert_allclose(sa.example(name).fixed_point, root, atol=1e-10)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[[1.0]], [[-0.5]]], [[0], [0]], CHAIN), "eigenvalue 0.1,"),
        (
            (np.zeros((3, 1, 1)), [[0], [0]], CHAIN),
            r"A has shape \(3, 1, 1\), but needs \(2, 1, 1\)",
        ),
        (([-1, -1], [[0, 0], [0, 0]], CHAIN), "s has shape"),
        (([-1, np.inf], [0, 0], CHAIN), r"A\[1\] is inf"),
        (([-1, -1], [0, 0], [[0.5, 0.5], [0.5, 0.5]]), "must be a MarkovChain"),
    ],
)
def test_bad_linear_models_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sa.LinearSA(*arguments)


def test_blocks_follow_the_papers_signs():
    expected = sa.example("two-timescale-2x2")
    J = -np.tensordot(CHAIN.stationary, expected.A, 1)
    b = -CHAIN.stationary @ expected.s
    W, u = -expected.A - J, -expected.s - b
    model = sa.TwoTimescaleSA.from_blocks(J, b, W.transpose(1, 2, 0), u.T, CHAIN)
    np.testing.assert_allclose(model.A, expected.A)
    np.testing.assert_allclose(model.s, expected.s)
    assert model.n_slow == 1


def test_two_timescales_need_the_blocks_stable_not_the_whole_drift():
    A = np.array([[[2.0, -2], [2, -1]]] * 2)
    model = sa.TwoTimescaleSA(A, np.ones((2, 2)), CHAIN, 1)
    assert model.decay_rate((1e-5, 0.1)) == pytest.approx(2e-5, rel=1e-2)
    with pytest.raises(ValueError, match="smaller ratio"):
        model.decay_rate((0.1, 0.1))
    with pytest.raises(ValueError, match="fast drift"):
        sa.TwoTimescaleSA(A[:, ::-1, ::-1], np.ones((2, 2)), CHAIN, 1)
    with pytest.raises(ValueError, match="none of 2 coordinates fast"):
        sa.TwoTimescaleSA(A, np.ones((2, 2)), CHAIN, 2)


def test_a_mistyped_example_gets_the_nearest_name():
    with pytest.raises(ValueError, match="did you mean tied-mdp"):
        sa.example("tied_mdp")
