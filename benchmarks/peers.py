"""What a careful researcher would write instead: parallel numba loops, and JAX scans.

Each shares one trajectory among the stepsizes and returns the last iterates and tail averages.
"""

import os

import numba
import numpy as np

import satheory as sa


def padded_outcomes(model: sa.QLearning) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cumulative probabilities, next states and rewards of each pair's outcomes."""
    counts = np.bincount(model.pair)
    slot = np.arange(len(model.pair)) - (np.cumsum(counts) - counts)[model.pair]
    probability, reward = np.zeros((2, len(counts), counts.max()))
    target = np.zeros(probability.shape, dtype=np.int32)
    probability[model.pair, slot] = model.outcome_probability
    target[model.pair, slot], reward[model.pair, slot] = model.noise.successor, model.reward
    cumulative = probability.cumsum(axis=1)
    return cumulative / cumulative[:, -1:], target, reward


@numba.njit(inline="always")
def _invert(cumulative, row, u):
    if cumulative.shape[1] > 16:
        return np.searchsorted(cumulative[row], u)
    index = 0
    while cumulative[row, index] < u:
        index += 1
    return index


@numba.njit(parallel=True, fastmath=True)
def numba_q_learning(cumulative, target, reward, actions, discount, alphas, start, burn, steps, n):
    pairs, lanes = len(cumulative), len(alphas)
    last, average = np.empty((n, pairs, lanes)), np.empty((n, pairs, lanes))
    for replica in numba.prange(n):
        q, total, state = np.empty((pairs, lanes)), np.zeros((pairs, lanes)), 0
        for k in range(lanes):
            q[:, k] = start
        for t in range(steps):
            # One uniform draw gives both the action and the next state.
            u = np.random.random() * actions  # noqa: NPY002
            pair = state * actions + int(u)
            outcome = _invert(cumulative, pair, u - int(u))
            state, r, weight = target[pair, outcome], reward[pair, outcome], max(t - burn, 0)
            for k in range(lanes):
                best = q[state * actions, k]
                for a in range(1, actions):
                    best = max(best, q[state * actions + a, k])
                change = alphas[k] * (r + discount * best - q[pair, k])
                q[pair, k] += change
                total[pair, k] += weight * change
        last[replica], average[replica] = q, q - total / (steps - burn)
    return last, average


@numba.njit(parallel=True, fastmath=True)
def numba_linear(cumulative, A, s, alphas, steps, n):
    d, lanes = s.shape[1], len(alphas)
    last, average = np.empty((n, lanes, d)), np.empty((n, lanes, d))
    for replica in numba.prange(n):
        theta, total, g, x = np.zeros((lanes, d)), np.zeros((lanes, d)), np.empty(d), 0
        for t in range(steps):
            x = _invert(cumulative, x, np.random.random())  # noqa: NPY002
            weight = 1.0 if t >= steps // 2 else 0.0
            for k in range(lanes):
                for i in range(d):
                    value = s[x, i]
                    for j in range(d):
                        value += A[x, i, j] * theta[k, j]
                    g[i] = value
                for i in range(d):
                    theta[k, i] += alphas[k] * g[i]
                    total[k, i] += weight * theta[k, i]
        last[replica], average[replica] = theta, total / (steps - steps // 2)
    return last, average


def _jax():
    os.environ.setdefault("XLA_FLAGS", f"--xla_force_host_platform_device_count={os.cpu_count()}")
    import jax

    jax.config.update("jax_enable_x64", True)
    return jax


def _scanned(update, start, steps, replicas):
    """Return jit(vmap(scan(update))) as a job, with the replicas spread over all cores."""
    jax = _jax()

    def one(key):
        draws = jax.random.uniform(key, (steps,))
        weights = jax.numpy.maximum(jax.numpy.arange(steps) - steps // 2, 0.0)
        (theta, total, _), _ = jax.lax.scan(update, (start, start, 0), (draws, weights))
        return theta, theta - total / (steps - steps // 2)

    devices = jax.device_count()
    keys = jax.random.split(jax.random.key(0), (devices, -(-replicas // devices)))
    run = jax.pmap(jax.vmap(one))
    return lambda: jax.block_until_ready(run(keys))


def jax_q_learning(model, alphas, steps, replicas):
    jnp = _jax().numpy
    cumulative, target, reward = map(jnp.asarray, padded_outcomes(model))
    actions, discount, alphas = model.mdp.n_actions, model.mdp.discount, jnp.asarray(alphas)

    def update(carry, inputs):
        (q, total, state), (u, weight) = carry, inputs
        action = (u * actions).astype(int)
        pair = state * actions + action
        outcome = (cumulative[pair] < u * actions - action).sum()
        following = target[pair, outcome].astype(int)
        goal = reward[pair, outcome] + discount * q[following].max(axis=0)
        change = alphas * (goal - q[state, action])
        q, total = q.at[state, action].add(change), total.at[state, action].add(weight * change)
        return (q, total, following), None

    return _scanned(update, jnp.zeros((len(model.states), actions, len(alphas))), steps, replicas)


def jax_linear(model, alphas, steps, replicas):
    jnp = _jax().numpy
    cumulative = jnp.asarray(model.chain.transition.cumsum(axis=1))
    A, s, alphas = map(jnp.asarray, (model.A, model.s, alphas))

    def update(carry, inputs):
        (theta, total, x), (u, weight) = carry, inputs
        x = (cumulative[x] < u).sum()
        change = alphas * (A[x] @ theta + s[x][:, None])
        return (theta + change, total + weight * change, x), None

    return _scanned(update, jnp.zeros((model.dimension, len(alphas))), steps, replicas)
