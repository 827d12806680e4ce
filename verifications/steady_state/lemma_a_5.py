r"""Lemma A.5: the central limit theorem for a Markov chain, in Wasserstein distance.

For a stationary, uniformly ergodic chain and a bounded centred $h$ with long-run covariance
$\Sigma$, the sum $S_n$ of $n$ terms has $W_2(S_n/\sqrt{n}, N(0, \Sigma)) \leq C/\sqrt{n}$.

The lemma is applied to the model's noise along one direction. The law of that sum is computed
exactly, by inverting its characteristic function, and so is its distance from the Gaussian.
"""

import numpy as np

from satheory.claims import BlockSums, Checks, Lab, Model, atoms_to_normal, check_rate, claim


@claim(instances=["skewed-scalar", "cyclic-linear", "untied-mdp"], evidence="exact")
def lemma_a_5(model: Model, lab: Lab, *, order: float = 0.5, inflation: float = 1) -> Checks:
    sums = BlockSums.of(model)
    lab.note(f"The sums are of {sums.description}.")
    variances, axes = np.linalg.eigh(inflation * sums.covariance)
    lengths = sums.central_limit_length * 2 ** np.arange(3, 10) * lab.deepening()
    distances = []
    for n in lengths:
        atoms, given_state = sums.laws(n)
        law = model.noise.state_law @ given_state
        distances.append(atoms_to_normal(atoms @ axes[:, -1], law, np.sqrt(max(variances[-1], 0))))
    yield check_rate(
        1 / lengths, distances, order, floor=0, variable="1/n", name="W₂(Sₙ/√n, N(0, Σ))"
    )


if __name__ == "__main__":
    lemma_a_5.main()
