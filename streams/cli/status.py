from typing import Any

import typer
from rich.console import Group
from rich.table import Table

from streams.cli.options import ConfigOption, JsonOption, out, print_json
from streams.live.servers import connect
from streams.live.status import read_status
from streams.settings import load_config

app = typer.Typer()


@app.command()
def status(config_file: ConfigOption = None, as_json: JsonOption = False) -> None:
    """Show the lag, the counts, and what each policy has learned."""
    with connect(load_config(config_file)) as servers:
        report, _ = read_status(servers)
    if as_json:
        print_json(report)
    else:
        out.print(_shown(report))


def _shown(report: dict[str, Any]) -> Group:
    policies = Table(
        "policy", "impressions", "reward", "rate", "version", "checksum", box=None, pad_edge=False
    )
    for name, each in report["policies"].items():
        rate = f"{each['reward'] / each['impressions']:.4f}" if each["impressions"] else "-"
        name += " (paused)" if name in report["paused"] else ""
        policies.add_row(
            name,
            f"{each['impressions']:,}",
            f"{each['reward']:,.6g}",
            rate,
            each["version"],
            each["checksum"],
        )
    return Group(
        f"lag: {report['lag']:,} records ({_listed(report['stages'])})",
        f"open slates {report['open_slates']:,}, waiting clicks {report['waiting_clicks']:,}",
        _listed(report["counts"] | {"skipped_requests": report["skipped_requests"]}),
        "",
        policies,
    )


def _listed(counts: dict[str, int]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {count:,}" for name, count in counts.items())
