"""The `strop` command."""

import sys
from collections.abc import Sequence

from strop.errors import StropError


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit. A fault in the user's model or call needs no traceback."""
    from .commands import app

    try:
        app(arguments, prog_name="strop")
    except (StropError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
