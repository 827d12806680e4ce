"""One compiled driver for every model, and the estimators built on it."""
