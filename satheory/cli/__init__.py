"""The ``satheory`` command."""
