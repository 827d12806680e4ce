"""Limits on the size of a model file, checked before anything of that size is allocated."""

MAX_TEXT_BYTES = 256 * 2**20
"""A TOML, JSON or CSV file."""

MAX_BINARY_BYTES = 2**31
"""A NumPy or MATLAB file, as it lies on the disk."""

MAX_NUMBERS = 2**27
"""All the arrays of a file once unpacked, and the table of states by actions: 1 GiB of floats."""


def refuse_past(size: int, limit: int, what: str) -> None:
    """Raise if ``size``, a count of ``what``, exceeds ``limit``."""
    if size > limit:
        raise ValueError(
            f"{size:,} {what} are past the limit of {limit:,}; store a large MDP as a table of "
            "outcomes in an .npz file, or build the model in Python"
        )
