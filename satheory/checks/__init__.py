"""Checks that compare a prediction with a measurement and reach a verdict."""
