"""`slateloop features` in this process, which spares each call the start of an interpreter."""

from unittest.mock import patch

from typer.testing import CliRunner

from streams.cli import features


def run(*arguments, app=features.app, command=("features",)):
    """Gives standard output, and lets a `UserError` through."""
    # A command's own log handler would push pytest's aside.
    with patch("logging.basicConfig"):
        return CliRunner().invoke(app, [*command, *map(str, arguments)], catch_exceptions=False).stdout
