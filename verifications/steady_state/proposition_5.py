r"""Proposition 5: uniform blockwise Gaussian coupling.

For a stationary chain, a bounded $h$ and each $n$, the block sums $S_m = n^{-1/2}\sum_j h(x_j)$
can be coupled with independent $Z_m \sim N(0, \Sigma)$ so that
$\sup_m (E\|S_m - Z_m\|^2)^{1/2} = O(n^{-1/2})$.

The coupling is built as in the proof: Lemma 1 decouples each block from the past, and a second
optimal plan makes it Gaussian. Every block has the same law, so the supremum is their mean.
"""

import numpy as np

from satheory.claims import (
    BlockSums,
    Checks,
    Lab,
    Model,
    check_equal,
    check_rate,
    claim,
    coupled_distance,
    decouple,
    gaussianize,
    mean_with_error,
)

REPLICAS = 32


@claim(instances=["skewed-scalar", "cyclic-linear"], evidence="upper bound")
def proposition_5(model: Model, lab: Lab, *, order: float = 0.5, decoupled: bool = True) -> Checks:
    sums = BlockSums.of(model)
    lab.note(f"The blocks sum {sums.description}.")
    lengths, rungs, partners = sums.lengths(lab.deepening()), [], []
    for n in lengths:
        count = lab.samples(np.clip(100_000 // n, 40, 400))
        lab.spend(sums.cost(n, REPLICAS * count))
        blocks = decouple(sums, n, replicas=REPLICAS, blocks=count, rng=lab.rng)
        z = gaussianize(sums, n, blocks.decoupled if decoupled else blocks.sums, rng=lab.rng)
        rungs.append(coupled_distance([blocks.sums], [z]))
        partners.append(z)

    distance, error = np.hstack(rungs)
    yield check_rate(
        1 / lengths,
        distance,
        order,
        standard_errors=error,
        evidence="upper bound",
        variable="1/n",
        name="distance from S to Z",
    )

    if sums.has_long_run_variance:
        # The shortest blocks depend most on each other, and are furthest from Gaussian.
        white = partners[0] @ np.linalg.inv(np.linalg.cholesky(sums.covariance)).T
        now, before = white[:, 1:], white[:, :-1]
        for name, terms, expected in [
            ("covariance of Z, whitened", now[..., None] * now[..., None, :], np.eye(now.shape[2])),
            ("covariance of neighbouring Z", now[..., None] * before[..., None, :], 0),
            ("skewness of Z / 4", now**3 / 4, 0),
        ]:
            value, error = mean_with_error(terms.mean(axis=1), axis=0)
            yield check_equal(
                value, expected, standard_errors=error, scale=1, resolution=0.15, name=name
            )


if __name__ == "__main__":
    proposition_5.main()
