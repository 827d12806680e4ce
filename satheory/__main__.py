"""``python -m satheory``: the same as the ``satheory`` command."""

import sys

from satheory.cli.main import main

if __name__ == "__main__":
    sys.exit(main())
