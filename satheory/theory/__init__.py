"""What can be said of a model without simulating it."""
