"""`slateloop init`."""

from typing import Annotated

import typer

from schemas.config import Config
from streams.admin.init import initialize
from streams.admin.topic_specs import rights, specs_as_json, tool_rights, topic_specs
from streams.cli.logs import configure
from streams.cli.options import ConfigOption, JsonOption, out, print_json

app = typer.Typer()


@app.command()
def init(
    only_print: Annotated[
        bool, typer.Option("--print", help="Only list the topics and rights that it needs.")
    ] = False,
    accept_topics: Annotated[
        bool,
        typer.Option("--accept-topics", help="Go on from what Kafka has, after it lost records or topics."),
    ] = False,
    config_file: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create the topics and migrate the database. Safe to repeat."""
    config = configure(config_file)
    if only_print:
        _print_specs(config, as_json)
        return
    created = initialize(config, accept_topics=accept_topics)
    if as_json:
        print_json({"topics": [spec.name for spec in topic_specs(config)], "created": created})
    else:
        out.print(f"Created {len(created)} topics, and the database is up to date. Next: slateloop worker")


def _print_specs(config: Config, as_json: bool) -> None:
    if as_json:
        print_json(specs_as_json(config))
        return
    print("Topics")
    for name, partitions, settings in topic_specs(config):
        print(f"  {name}: partitions={partitions}", *(f"{key}={value}" for key, value in settings.items()))
    for title, acls in (
        ("ACLs for init and the workers", rights(config)),
        ("More ACLs for send, tail, dead-letters retry and the gateway", tool_rights(config)),
    ):
        print(title)
        for resource, name, pattern, operations in acls:
            print(f"  {resource} {name} ({pattern}): {', '.join(operations)}")
    print(f"Database\n  CREATE and USAGE on the schema {config.database.schema_name or 'public'}")
