import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from infra.stack.embedded import embedded_servers
from infra.stack.local import Stack
from tests.support.distance import ROUND_TRIP, distant
from tests.support.servers import own_tables, real_servers, tables_for

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

STACK_FOLDER = "SLATELOOP_TEST_STACK"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


def pytest_configure(config):
    # These override a test's own configuration, and would send it to a developer's live servers.
    for variable in (
        "SLATELOOP_KAFKA",
        "SLATELOOP_KAFKA_PASSWORD",
        "SLATELOOP_DATABASE_URL",
        "SLATELOOP_SCHEMA_REGISTRY_URL",
        "SLATELOOP_SCHEMA_REGISTRY_PASSWORD",
        "SLATELOOP_TOKEN",
    ):
        os.environ.pop(variable, None)
    # The first xdist worker that needs servers starts them. This process outlives all, so it stops them.
    if not hasattr(config, "workerinput"):
        folder = os.environ[STACK_FOLDER] = tempfile.mkdtemp(prefix="slateloop-tests-")
        config.add_cleanup(lambda: _remove_stack(Stack(Path(folder))))


def pytest_collection_modifyitems(items):
    # All that was imported stays, and looking through it again and again would cost each process many seconds.
    gc.freeze()
    # The longest test goes first, so that the others run beside it and not before it.
    items.sort(key=lambda item: item.path.name != "test_faults.py")


def _remove_stack(stack):
    stack.kafka.kill()
    stack.postgres.stop()
    shutil.rmtree(stack.folder)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _refuse_skip(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _refuse_skip(collector.config, (yield))


def _refuse_skip(config, report):
    if report.skipped and isinstance(report.longrepr, tuple) and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"{report.longrepr[2]} (a failure under --no-skips)"
    return report


@pytest.fixture(scope="session")
def servers():
    """The addresses of real Kafka and Postgres, which all tests share: don't stop them."""
    addresses = real_servers(Path(os.environ[STACK_FOLDER]))
    if ROUND_TRIP:
        with distant(addresses, ROUND_TRIP) as network:
            yield network.addresses
    else:
        yield addresses


@pytest.fixture
def real_tables(servers):
    """Configuration tables with this test's own topic prefix and empty database."""
    with own_tables(servers) as tables:
        yield tables


@pytest.fixture
def embedded_tables():
    """The same on a mock broker and SQLite."""
    with embedded_servers() as addresses:
        yield tables_for(addresses)


@pytest.fixture
def any_tables(request):
    """Real servers where they can be had, else embedded ones."""
    try:
        request.getfixturevalue("servers")
    except pytest.skip.Exception:
        if request.config.getoption("--no-skips"):
            raise
        return request.getfixturevalue("embedded_tables")
    return request.getfixturevalue("real_tables")


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch", reason='no torch: pip install ".[torch]"')


@pytest.fixture(scope="session")
def chromium():
    return _program("chromium", "chromium-browser", "google-chrome")


@pytest.fixture(scope="session")
def promtool():
    return _program("promtool")


@pytest.fixture(scope="session")
def helm():
    return _program("helm")


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"no {names[0]} on the PATH")
