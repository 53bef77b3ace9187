"""`slateloop worker`."""

import logging
import os
import signal
from typing import Annotated

import typer

from schemas.errors import UserError
from streams.cli.logs import start_logging
from streams.cli.options import ConfigOption, JsonOption, LogFormatOption, overridden, print_json
from streams.settings import load_config
from streams.worker import ROLES, Worker

app = typer.Typer()
logger = logging.getLogger(__name__)


@app.command(context_settings={"allow_extra_args": True})
def worker(
    context: typer.Context,
    roles: Annotated[
        list[str] | None,
        typer.Option(metavar="ROLE,...", help=f"Some of {', '.join(ROLES)}. All by default."),
    ] = None,
    metrics_port: Annotated[
        int | None,
        typer.Option(
            min=0, max=65535, help="For /metrics and /healthz. By default the first free from 9464."
        ),
    ] = None,
    metrics_host: Annotated[
        str | None, typer.Option(help="127.0.0.1 by default. Any other needs a token.")
    ] = None,
    log_format: LogFormatOption = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the agents, until SIGTERM or Ctrl-C."""
    config = load_config(config_file)
    config = overridden(
        config, "worker", metrics_port=metrics_port, metrics_host=metrics_host or None, log_format=log_format
    )
    start_logging(config.worker)
    named = " ".join([*(roles or ()), *context.args]).replace(",", " ").split()
    running = Worker(config, named or ROLES)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: running.stopping.set())
    code = 0
    try:
        running.run()
    except UserError as error:
        if not running.agents:
            raise
        logger.error("%s", error)
        code = 2
    except Exception:
        logger.exception("The worker stops.")
        code = 1
    if as_json:
        print_json({"roles": list(running.roles), "exit_code": code})
    # A thread that is stuck on a server must not keep a worker alive that does nothing.
    os._exit(code)
