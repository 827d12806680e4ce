"""Verification results as files: an HTML page, figures, tables and JSON."""
