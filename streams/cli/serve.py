"""`slateloop serve`."""

import os
import signal
from typing import Annotated

import typer

from streams.cli.logs import start_logging
from streams.cli.options import ConfigOption, JsonOption, LogFormatOption, overridden, print_json
from streams.settings import load_config
from streams.web.server import Server

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="8080 by default; 0 takes a free one.")
    ] = None,
    host: Annotated[str | None, typer.Option(help="127.0.0.1 by default. Any other needs a token.")] = None,
    log_format: LogFormatOption = None,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve the dashboard, the metrics and the HTTP gateway, until SIGTERM or Ctrl-C."""
    config = overridden(load_config(config_file), "serve", host=host, port=port)
    config = overridden(config, "worker", log_format=log_format)
    start_logging(config.worker)
    server = Server(config)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: server.stopping.set())
    server.run()
    if as_json:
        print_json({"url": server.url})
    # A thread that is stuck on a server that is away must not keep the process alive.
    os._exit(0)
