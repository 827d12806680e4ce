"""Short ways to write symbolic models in tests."""

import numpy as np

import satheory as sa

CHAIN = sa.MarkovChain([[0.9, 0.1], [0.4, 0.6]])
SHOCKS = [-0.5, 2.0]
"""Centred under `CHAIN`, with long-run variance 3."""


def on_gaussian(operator, variables="x", symbols="w", covariance=None, mean=None):
    """Formulas are separated by semicolons, and names by spaces."""
    noise = sa.Gaussian(np.eye(len(symbols.split())) if covariance is None else covariance, mean)
    return sa.SymbolicSA(operator.split(";"), variables.split(), noise, symbols=symbols.split())


def on_chain(operator, variables="x"):
    return sa.SymbolicSA(operator.split(";"), variables.split(), CHAIN, symbols="w", values=SHOCKS)
