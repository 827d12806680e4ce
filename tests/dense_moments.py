"""Moments of linear recursions by Kronecker products: slow, plain, and apart from the solver."""

import mpmath
import numpy as np
import scipy.linalg


def tables(model):
    """Return P on the outcomes, their law, A and h."""
    noise = model.noise
    P = noise.emission.toarray()[noise.successor]
    if hasattr(model, "A"):
        return P, noise.stationary, model.A, model.A @ model.fixed_point + model.s
    source, d = model.source, model.dimension
    A, h = np.zeros((len(P), d, d)), np.zeros((len(P), d))
    for e, (pair, state) in enumerate(zip(source.pair, noise.successor, strict=True)):
        actions = slice(source.first_pair[state], source.first_pair[state + 1])
        A[e, pair, actions] = source.bootstrap[e] * model.weights[actions]
        A[e, pair, pair] -= 1
        h[e, pair] = source.td_error[e]
    return P, noise.stationary, A, h


def precise_tables(model):
    """The same for a chain, in mpmath's numbers, with the law and the root solved again."""
    P, A, s = (np.vectorize(mpmath.mpf)(x) for x in (model.chain.transition, model.A, model.s))
    P /= P.sum(axis=1, keepdims=True)
    law = solve((np.eye(len(P)) - P + 1).T, np.ones(len(P)))
    return P, law, A, A @ solve(np.tensordot(law, A, 1), -law @ s) + s


def solve(matrix, rhs):
    if matrix.dtype != object:
        return np.linalg.solve(matrix, rhs)
    return np.array((mpmath.matrix(matrix) ** -1).tolist()) @ rhs


def lifted(P, maps):
    """The matrix of X_j ← Σ_i P_ij maps[i] X_i."""
    return (P.T[:, None, :, None] * maps.swapaxes(0, 1)).reshape(len(P) * maps.shape[1], -1)


def tensor_power(maps, order):
    powers = maps
    for _ in range(order - 1):
        powers = np.array([np.kron(p, m) for p, m in zip(powers, maps, strict=True)])
    return powers


def spectral_radius(model, stepsize, order):
    P, _, A, _ = tables(model)
    maps = np.eye(model.dimension) + model.gains(stepsize)[:, None] * A
    return np.abs(np.linalg.eigvals(lifted(P, tensor_power(maps, order)))).max()


def affine_maps(A, h, gains):
    """The maps of (u at each of the gains, 1)."""
    maps = np.array([scipy.linalg.block_diag(*(g[:, None] * a for g in gains), 0) for a in A])
    maps[:, :-1, -1] = np.hstack([g * h for g in gains])
    return maps + np.eye(maps.shape[1])


def stationary_power(P, law, maps, order):
    """Return E[û^⊗order 1{x}] for û = (u, 1)."""
    step = lifted(P, tensor_power(maps, order))
    size = maps.shape[1] ** order
    constant = np.arange(len(step)) % size == size - 1
    moment = np.zeros(len(step), step.dtype)
    moment[constant] = law
    system = np.eye((~constant).sum()) - step[np.ix_(~constant, ~constant)]
    moment[~constant] = solve(system, step[np.ix_(~constant, constant)] @ law)
    return moment.reshape(len(P), *[maps.shape[1]] * order)


@mpmath.workdps(60)
def stationary(model, stepsizes, *, precise=False):
    """Return the bias, covariance and long-run covariance of the stacked stepsizes."""
    P, law, A, h = precise_tables(model) if precise else tables(model)
    maps = affine_maps(A, h, [model.gains(stepsize) for stepsize in stepsizes])
    second = stationary_power(P, law, maps, 2)
    mean = second.sum(axis=0)[:, -1]
    centring = np.eye(len(mean))[:, :-1] - np.outer(np.eye(len(mean))[-1], mean[:-1])
    covariance = centring.T @ second.sum(axis=0) @ centring
    step = lifted(P, maps)
    limit = np.outer(second[:, :, -1], np.tile(np.eye(len(mean))[-1], len(P)))
    lags = solve(np.eye(len(step)) - step + limit, (second @ centring).reshape(len(step), -1))
    ahead = lags.reshape(len(P), len(mean), -1).sum(axis=0)[:-1]
    return [x.astype(float) for x in (mean[:-1], covariance, ahead + ahead.T - covariance)]


def stepped(model, stepsizes, weights, steps, burn_in, start):
    """Return the mean and covariance of (u at each stepsize, the combined tail average)."""
    P, law, A, h = tables(model)
    d, k = model.dimension, len(stepsizes)
    plain = affine_maps(A, h, [model.gains(stepsize) for stepsize in stepsizes])
    plain = np.array([scipy.linalg.block_diag(m, np.eye(d)) for m in plain])
    adding = np.eye(plain.shape[1])
    adding[-d:, : k * d] = np.kron(weights, np.eye(d)) / (steps - burn_in)
    origin = np.concatenate([np.tile(start - model.fixed_point, k), [1], np.zeros(d)])
    second = np.multiply.outer(law, np.outer(origin, origin))
    for t in range(steps):
        maps = plain if t < burn_in else adding @ plain
        second = np.tensordot(P.T, maps @ second @ maps.swapaxes(1, 2), 1)
    total = second.sum(axis=0)
    mean = total[k * d]
    return mean, total - np.outer(mean, mean)
