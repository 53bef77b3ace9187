"""PgBouncer in transaction mode, in front of a test's Postgres."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import make_url

from infra.stack.ports import HOST, free_port
from tests.support.waiting import wait_until


@contextmanager
def pgbouncer(database_url, pool_size=4):
    """Gives the URL through it. Server connections are handed out in turn, so that session state goes astray."""
    program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")
    if not program:
        pytest.skip("no pgbouncer on the PATH")
    url, port = make_url(database_url), free_port()
    password = f"password={url.password}" if url.password else ""
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"""
            [databases]
            {url.database} = host={url.host} port={url.port or 5432} user={url.username} {password}
            [pgbouncer]
            listen_addr = {HOST}
            listen_port = {port}
            unix_socket_dir =
            auth_type = any
            pool_mode = transaction
            default_pool_size = {pool_size}
            server_round_robin = 1
            server_login_retry = 1
            """
        )
        # It refuses to be root.
        account = ["--user", "nobody"] if os.geteuid() == 0 else []
        process = subprocess.Popen([program, "--quiet", *account, settings])
        try:
            wait_until(lambda: process.poll() is not None or _is_listening(port), "PgBouncer to start")
            assert process.poll() is None, "PgBouncer did not start"
            yield url.set(host=HOST, port=port).render_as_string(hide_password=False)
        finally:
            process.kill()
            process.wait()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0
