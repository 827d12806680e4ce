"""Model files: reading and writing TOML, JSON, NumPy, MATLAB and CSV."""
