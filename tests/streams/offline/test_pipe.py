import json
import subprocess

from tests.support.live import COMMAND
from tests.support.piping import click, item, request


def test_pipe_answers_before_it_waits_for_more_and_closes_windows_at_the_end():
    with subprocess.Popen(
        [*COMMAND, "pipe"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as pipe:

        def ask(*events):
            pipe.stdin.writelines(json.dumps(event) + "\n" for event in events)
            pipe.stdin.flush()
            return json.loads(pipe.stdout.readline())

        assert len(ask(item("a"), item("b"), request("r"))["items"]) == 2
        assert ask(click("a", 1))["kind"] == "click"
        pipe.stdin.close()
        assert [json.loads(line)["kind"] for line in pipe.stdout] == ["timeout"]
    assert pipe.returncode == 0


def test_a_mistake_is_one_line_and_exit_2(tmp_path):
    for arguments in (
        ["pipe", str(tmp_path / "missing.jsonl")],
        ["pipe", "--no-such-option"],
        ["model", "--json", "list"],
        ["worker", "--roles", "lern"],
    ):
        result = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, check=False)
        assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
