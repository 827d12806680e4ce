import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import satheory as sa
from satheory.io.files import replacing

from factories import random_linear, random_mdp, sparse_mdp

SUFFIXES = [".toml", ".json", ".npz", ".mat"]


def ring(states):
    step = sparse.eye_array(states, k=1) + sparse.eye_array(states, k=1 - states)
    chain = sa.MarkovChain((step + sparse.eye_array(states)) / 2)
    return sa.LinearSA(-np.ones(states), np.arange(states), chain)


def gaussian_symbolic():
    noise = sa.Gaussian([[1, 0.5], [0.5, 2]], mean=[0.1, 0])
    return sa.SymbolicSA(["x/3 + v", "0.1*x - y/2 + w"], ["x", "y"], noise, symbols=["v", "w"])


MODELS = {
    "linear": lambda: random_linear(0),
    "scalar": lambda: sa.example("skewed-scalar"),
    "iid": lambda: sa.LinearSA([-1, -2], [1, 0], sa.MarkovChain.iid([0.3, 0.7]), labels=["µ"]),
    "sparse chain": lambda: ring(300),
    "two-timescale": lambda: sa.example("two-timescale-2x2"),
    "td": lambda: sa.TD(random_mdp(0), np.full((4, 2), 0.5), np.eye(4)[:, :2] + 0.1),
    "behaviour": lambda: sa.example("motivating-mdp"),
    "sparse mdp": lambda: sa.QLearning(sparse_mdp(0, 30, 3)),
    "one state": lambda: sa.QLearning(random_mdp(0, states=1, actions=1)),
    "episodic": lambda: sa.load("gymnasium:FrozenLake-v1", discount=0.99),
    "kinked": lambda: sa.example("kinked-scalar"),
    "curved": lambda: sa.example("curved-scalar"),
    "gaussian": gaussian_symbolic,
}


@pytest.mark.parametrize("name", MODELS)
def test_models_load_back_equal(tmp_path, name):
    model = MODELS[name]()
    for suffix in SUFFIXES + [".csv"] * isinstance(model, sa.QLearning):
        sa.save(model, tmp_path / f"model{suffix}")
        assert sa.load(tmp_path / f"model{suffix}") == model, suffix
    assert (tmp_path / "model.toml").read_text("utf-8").startswith("format_version = 1\n")


names = st.text(st.characters(exclude_categories=["Cs"]), max_size=6) | st.sampled_from(
    ["=1+1", "'=x", "-1", "3.0", "state", " a", "a,b", 'say "x"', "é", "😀"]
)


@given(
    states=st.lists(names, min_size=3, max_size=3, unique=True),
    seed=st.integers(0, 99),
    suffix=st.sampled_from([*SUFFIXES, ".csv"]),
)
def test_any_names_survive_or_are_refused(tmp_path_factory, states, seed, suffix):
    rng = np.random.default_rng(seed)
    mdp = sa.MDP(rng.dirichlet(np.ones(3), (3, 2)), rng.random((3, 2, 3)), 0.9, state_names=states)
    model, path = sa.QLearning(mdp, rng.dirichlet([1, 1], 3)), tmp_path_factory.mktemp("m") / "m"
    try:
        sa.save(model, path.with_suffix(suffix))
    except ValueError:
        assert suffix not in (".toml", ".json")
    else:
        assert sa.load(path.with_suffix(suffix)) == model


def test_names_are_not_formulas_in_a_spreadsheet(tmp_path):
    model = sa.QLearning(sa.MDP([[[1.0]]], [[1.0]], 0.5, state_names=["=A1"], action_names=["@b"]))
    sa.save(model, tmp_path / "m.csv")
    assert "'=A1,'@b,'=A1" in (tmp_path / "m.csv").read_text()
    assert sa.load(tmp_path / "m.csv") == model


def test_what_cannot_be_saved(tmp_path):
    model = sa.example("skewed-scalar")
    with pytest.raises(ValueError, match="CSV table holds an MDP"):
        sa.save(model, tmp_path / "m.csv")
    with pytest.raises(ValueError, match="cannot be saved"):
        sa.save(sa.example("tied-mdp").with_additive_noise(), tmp_path / "m.toml")
    with pytest.raises(ValueError, match="cannot be written"):
        sa.save(model, tmp_path / "absent" / "m.toml")
    assert not list(tmp_path.iterdir())


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def interrupted():
        with replacing(tmp_path / "m.toml") as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    (tmp_path / "m.toml").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
