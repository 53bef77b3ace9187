"""The thread on which a worker sees to retention, and to what erasures leave behind."""

import logging
import threading
import time

from infra.store.erasures import last_erasure
from infra.store.item_vectors import purge_vectors
from infra.store.models import live_models
from infra.store.retention import database_time, read_retention
from infra.store.snapshots import forget_drops
from schemas.errors import UserError
from schemas.timing import AGENT_STUCK, DROPS_KEPT, LOCK_WAIT, TRANSACTION_IDLE, VECTOR_USE_NOTED
from streams.admin.retention.cutting import cut, round_length
from streams.admin.retention.letters import erase_letters
from streams.log.reader import log_begins_at
from streams.servers import Servers

logger = logging.getLogger(__name__)

_LOOK_EVERY = 0.5
_PURGES_IN_A_MARGIN = 20
# After a search of the dead letters it pauses for this many times as long, however many erasures come.
_PAUSE_FACTOR = 20
# A letter is dated before its transaction commits.
_COMMIT_DELAY = LOCK_WAIT + TRANSACTION_IDLE


class Housekeeper:
    """Cuts the log, and deletes erased users' dead letters, unused vectors and old records of dropped rows."""

    def __init__(self, servers: Servers) -> None:
        self.failure: Exception | None = None
        self._servers = servers
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="housekeeper", daemon=True)
        self._erasure = 0  # the last one that all dead letters were searched for
        self._searched_at = self._search_after = self._noted_at = self._purged_at = 0.0
        self._noted: dict[int, int] = {}  # by model: its sequence then

    def start(self) -> None:
        self._thread.start()

    def stop(self, within: float) -> None:
        self._stopping.set()
        self._thread.join(within)

    def look(self, now: float | None = None) -> None:
        """Does what is due."""
        with self._servers.database.read() as connection:
            state, erasure = read_retention(connection), last_erasure(connection)
            now = database_time(connection) if now is None else now
        length = round_length(state)
        if erasure and (erasure != self._erasure or now > self._searched_at + length):
            self._search_letters(erasure, now)
        # A row's record lasts for one to two of these.
        if now > self._noted_at + min(DROPS_KEPT, state.history / 4):
            self._forget_drops(now)
        if not 0 <= now - state.cut_at < length:
            cut(self._servers, now)
        # The log's later records may be dated before its first, by a slow worker or one whose clock is behind.
        margin = min(max(state.history, AGENT_STUCK), VECTOR_USE_NOTED)
        if state.cut_offset and now > self._purged_at + margin / _PURGES_IN_A_MARGIN:
            self._purge_vectors(now, margin)

    def _search_letters(self, erasure: int, now: float) -> None:
        if (began := time.monotonic()) >= self._search_after:
            since = self._searched_at - _COMMIT_DELAY if erasure == self._erasure else 0.0
            erase_letters(self._servers.database, self._servers.config, since)
            self._erasure, self._searched_at = erasure, now
            self._search_after = time.monotonic() + _PAUSE_FACTOR * (time.monotonic() - began)

    def _forget_drops(self, now: float) -> None:
        forget_drops(self._servers.database, self._noted)
        with self._servers.database.read() as connection:
            self._noted = {each.id: each.sequence for each in live_models(connection).values()}
        self._noted_at = now

    def _purge_vectors(self, now: float, margin: float) -> None:
        begins_at = log_begins_at(self._servers) or now
        with self._servers.database.write() as connection:
            if not purge_vectors(connection, begins_at - margin):
                self._purged_at = now

    def _run(self) -> None:
        is_waiting = False
        while not self._stopping.wait(_LOOK_EVERY):
            try:
                self.look()
            except UserError as error:
                if not is_waiting:
                    logger.warning("Retention has to wait: %s", error)
                is_waiting = True
            except Exception as error:
                self.failure = error
                return
            else:
                is_waiting = False
