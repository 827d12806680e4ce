r"""Proposition 1: additive-noise universality.

Let $A$ be the scaled steady state of $a \leftarrow a + \alpha(T(a) - a + h(x))$, whose noise is
frozen at the fixed point. Under Assumptions 1 to 3, $W_2(Y, A) = O(\sqrt{\alpha})$.

Both recursions run on the same data, which bounds the distance from above. It is exactly zero if
the noise is additive already.
"""

from satheory.claims import Checks, Lab, Model, check_coupling, claim, coupled_draws, hypotheses


@claim(instances=["cyclic-linear", "untied-mdp"], evidence="upper bound")
def proposition_1(model: Model, lab: Lab, *, order: float = 0.5) -> Checks:
    hypotheses.steady_state(model)
    hypotheses.noisy(model)
    stepsizes = lab.stepsizes(model, rungs=4, ratio=2.5, local=False)
    recursions = [model, model.with_additive_noise()]
    y, a = lab.steady_state(recursions, stepsizes, draws=coupled_draws(model))
    yield check_coupling(model, stepsizes, y, a, order, name="W₂(Y, A)")


if __name__ == "__main__":
    proposition_1.main()
