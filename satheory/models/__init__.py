"""Recursions θ ← θ + α g(e, θ) and the auxiliary recursions derived from them."""
