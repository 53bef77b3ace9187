"""`slateloop conformance`"""

from typing import Annotated

import typer

from policy.bandits.registry import policy_class
from policy.conformance import CHECKS, Nonconforming, Subject
from streams.cli.options import ConfigOption, JsonOption, out, print_json
from streams.settings import load_config

app = typer.Typer()


@app.command()
def conformance(
    kinds: Annotated[
        list[str] | None, typer.Argument(metavar="[KIND]...", help="By default, the configured policies.")
    ] = None,
    updates: Annotated[
        int, typer.Option(min=1_000, max=2_000_000, help="How many nearly collinear updates to make.")
    ] = Subject.updates,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check that a kind of policy learns, restarts and scores as the loop needs. Exits with 1 if not."""
    if kinds:
        subjects = {kind: Subject(kind, updates=updates) for kind in kinds}
    else:
        subjects = {
            name: Subject(policy.kind, policy.parameters | {"epsilon": policy.epsilon}, updates)
            for name, policy in load_config(config).policies.items()
        }
    for subject in subjects.values():
        policy_class(subject.kind)  # a misspelt kind is refused before minutes are spent on the others
    results: dict[str, dict[str, str]] = {name: {} for name in subjects}
    for name, subject in subjects.items():
        for check in CHECKS:
            try:
                check(subject)
                result = "ok"
            except Nonconforming as failure:
                result = f"failed: {failure}"
            results[name][check.__name__] = result
            if not as_json:
                out.print(f"{name}: {check.__name__.replace('_', ' ')}: {result}", soft_wrap=True)
    passed = all(result == "ok" for checks in results.values() for result in checks.values())
    if as_json:
        print_json({"passed": passed, "policies": results})
    raise typer.Exit(0 if passed else 1)
