"""The calculus behind nonlinear models: formulas, their means, roots and kinks."""
