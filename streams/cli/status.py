"""`slateloop status`."""

import contextlib
import signal
import time
from collections import deque
from typing import Annotated

import typer
from rich.console import RenderableType
from rich.live import Live

from infra.kafka.cluster import KafkaDown
from infra.store.database import DatabaseDown
from schemas.errors import UserError
from schemas.monitoring import Sample
from streams.cli.options import ConfigOption, JsonOption, out, print_json
from streams.monitoring.report import status_report
from streams.monitoring.sampler import Sampler
from streams.monitoring.terminal import show_look, show_status, show_verdict
from streams.monitoring.verdicts import Verdict
from streams.servers import Servers, connect
from streams.settings import load_config

app = typer.Typer()

_LOOK_EVERY = 2.0


@app.command()
def status(
    watch: Annotated[bool, typer.Option("--watch", help="Keep it up to date, until Ctrl-C.")] = False,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show the lag, the counts, what each policy has learned, and how A/B tests stand."""
    if watch and as_json:
        raise UserError("--watch never ends, and --json is one object; give one of the two")
    with connect(load_config(config_file)) as servers:
        if watch:
            with contextlib.suppress(KeyboardInterrupt):
                _watch(servers)
            return
        report = status_report(servers)
    if as_json:
        print_json(report)
    else:
        out.print(show_status(report), soft_wrap=True)  # so that a command in a warning can be copied


def _watch(servers: Servers) -> None:
    sampler, recent = Sampler(servers), deque[Sample](maxlen=4)
    # Either signal then lets the terminal have its cursor back.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with Live(console=out, auto_refresh=False) as live:
        while True:
            picture: RenderableType
            try:
                look = sampler.look()
                picture = show_look(servers.config, look, recent[0] if recent else None)
                recent.append(look.sample)
            except (KafkaDown, DatabaseDown) as error:
                picture = show_verdict(Verdict("bad", "Not known", str(error)))
            if out.is_interactive:
                live.update(picture, refresh=True)
            else:
                out.print(time.strftime("%H:%M:%S"), picture, "", sep="\n")
            time.sleep(_LOOK_EVERY)
