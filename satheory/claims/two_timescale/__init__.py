"""The pieces from which the two-timescale paper's claims are written."""
