"""Array validation, linear solves, errors and progress, shared by every layer."""
