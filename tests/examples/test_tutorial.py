"""The tutorial, by its own commands, in an empty folder."""

import ast
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from infra.stack.local import Stack
from infra.stack.ports import free_port
from tests.support.servers import require_stack

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"


def slates(text):
    return {name: ast.literal_eval(ids) for name, ids in re.findall(r"(?m)^([\w ]+): (\[.*?\])", text)}


def test_the_tutorial_goes_from_two_files_to_a_loop_that_learns(tmp_path):
    require_stack()
    page, port = TUTORIAL.read_text(encoding="utf-8"), free_port()
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", page))
    script = script.replace("8080", str(port)).replace("slateloop serve", f"slateloop serve --port {port}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with (tmp_path / "output").open("w") as output:
        shell = subprocess.Popen(
            ["bash", "-e", "-c", script],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        code = shell.wait(240)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
        Stack(tmp_path / ".slateloop").down()
        print(printed := (tmp_path / "output").read_text())

    assert code == 0
    got, promised = slates(printed), slates(page)
    assert len(promised) == 4
    for name in ("Ada", "Ben"):
        assert got[name][0] == promised[name][0]
    for name in ("Like risotto", "Quick"):
        assert set(got[name]) == set(promised[name])
    assert '"request_id":"page-1"' in printed.replace(" ", "")
    assert got["Next"][0] in {"5", "6", "7", "8"}
