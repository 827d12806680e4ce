"""Wasserstein distances and their bounds."""
