"""The data that a behaviour policy draws from an MDP, as finite noise."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from satheory.core.arrays import Array, Indices, as_stochastic, frozen, require_shape
from satheory.models.mdp import MDP
from satheory.noise import ergodic
from satheory.noise.finite import FiniteNoise


def as_policy(policy: Any, mdp: MDP, name: str) -> Array:
    """Return ``policy[s, a]``, by default uniform over each state's feasible actions."""
    if not isinstance(mdp, MDP):
        raise ValueError(f"expected an MDP, not {type(mdp).__name__}")
    feasible = mdp.feasible
    if policy is None:
        return frozen(feasible / np.maximum(feasible.sum(axis=1, keepdims=True), 1))
    if np.shape(policy) == feasible.shape and not feasible.any(axis=1).all():
        # A state without actions has no law to check.
        probabilities = np.zeros(feasible.shape)
        acting = feasible.any(axis=1)
        probabilities[acting] = as_stochastic(np.asarray(policy)[acting], name).toarray()
    else:
        probabilities = as_stochastic(policy, name).toarray()
    require_shape(probabilities, feasible.shape, name, f"{name}[s, a]")
    if probabilities[~feasible].any():
        s, a = np.argwhere((probabilities > 0) & ~feasible)[0]
        raise ValueError(
            f"{name} gives probability {probabilities[s, a]:g} to action {mdp.action_names[a]}, "
            f"which is infeasible in state {mdp.state_names[s]}"
        )
    return frozen(probabilities)


class Trajectory:
    """One endless run of ``behavior`` on ``mdp``, restarted at the end of each episode.

    Attributes
    ----------
    states
        The MDP's states that are visited in the long run. They are the states of ``noise``.
    row
        For each outcome of ``noise``, its row in the MDP's table. A terminal row appears once
        for each state that the next episode can start from.
    """

    def __init__(self, mdp: MDP, behavior: Array) -> None:
        chance = behavior[mdp.state, mdp.action] * mdp.probability
        going, ending = (np.flatnonzero((chance > 0) & (mdp.terminal == end)) for end in (0, 1))
        starts = np.flatnonzero(mdp.initial)
        row = np.concatenate([going, np.repeat(ending, len(starts))])
        target = np.concatenate([mdp.next_state[going], np.tile(starts, len(ending))])
        chance = chance[row] * np.where(mdp.terminal[row], mdp.initial[target], 1)

        moves = sparse.csr_array((chance, (mdp.state[row], target)), shape=(mdp.n_states,) * 2)
        self.states: Indices = frozen(_visited(mdp, moves, starts if len(ending) else None))
        position = np.full(mdp.n_states, -1)
        position[self.states] = np.arange(len(self.states))
        kept = np.flatnonzero(position[mdp.state[row]] >= 0)
        kept = kept[np.argsort(row[kept], kind="stable")]
        self.row: Indices = frozen(row[kept])
        entries = chance[kept], (position[mdp.state[self.row]], np.arange(len(kept)))
        emission = sparse.csr_array(entries, shape=(len(self.states), len(kept)))
        self.noise = FiniteNoise(emission, position[target[kept]])


def _visited(mdp: MDP, moves: Any, starts: Indices | None) -> Indices:
    """Return the one closed class; an episodic task looks only where its episodes lead."""
    classes = ergodic.closed_classes(moves)
    if starts is not None:
        reach = csgraph.dijkstra(moves, indices=starts, unweighted=True, min_only=True)
        classes = [states for states in classes if np.isfinite(reach[states[0]])]
    acting, entered = np.diff(moves.indptr) > 0, moves.sum(axis=0) + mdp.initial > 0
    for first in (states[0] for states in classes):
        if not acting[first] and entered[first]:
            raise ValueError(
                f"state {mdp.state_names[first]} is reached but has no action; give it one, "
                "or mark the transitions into it as terminal"
            )
    classes = [states for states in classes if acting[states[0]]]
    if len(classes) > 1:
        one, other = (mdp.state_names[states[0]] for states in classes[:2])
        raise ValueError(
            f"under the behaviour policy the MDP has {len(classes)} closed classes, so the data "
            f"have no unique stationary law: states {one} and {other} never reach each other. "
            "If they end episodes, mark the transitions into them as terminal"
        )
    return classes[0]
