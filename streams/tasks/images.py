"""The role `images`: works off the database's image jobs in batches, on a thread of its own."""

import logging
import threading
import time

from msgspec.structs import replace

from infra.images.embedder import Embedder
from infra.images.failure import ImageError
from infra.images.weights import configured_network
from infra.kafka.cluster import KafkaDown
from infra.kafka.task import Reposition
from infra.store import catalog, images
from infra.store.database import DatabaseDown
from infra.store.images import DatabaseCache, Job
from schemas.config.features import ImageConfig
from schemas.errors import UserError
from streams.features.active_sets import ActiveFeatureSets
from streams.features.local_images import networks_of
from streams.runtime.sequencer import Sequencer
from streams.servers import Servers

logger = logging.getLogger(__name__)

# After each failure that may pass, in seconds. After the last, the image is given up.
RETRY_AFTER = (2.0, 10.0, 60.0, 600.0, 3600.0, 6 * 3600.0)
# Beyond the download's timeout. A job whose worker died is taken by another after this long.
_LEASE = 60.0
_IDLE = 0.25


class ImageWorker:
    """Fetches and embeds items' pictures, and commits the embeddings to the log."""

    def __init__(self, servers: Servers, config: ImageConfig) -> None:
        """Loads the configured network and those of the sets in use, or raises `UserError`."""
        self._database, self._config = servers.database, config
        self._sequencer, self._active_sets = Sequencer(servers, []), ActiveFeatureSets()
        self._cache = DatabaseCache(servers.database)
        configured = configured_network(config)
        self.embedders = {configured.name: Embedder(configured, config, self._cache)}
        self._unloadable: set[str] = set()
        self._follow_sets(starting=True)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="images", daemon=True)
        self.failure: Exception | None = None

    def start(self) -> None:
        self._thread.start()

    def stop(self, timeout: float) -> None:
        """Lets the batch under way finish."""
        self._stopping.set()
        self._thread.join(timeout)

    def work(self) -> int:
        """One batch for each network. Gives the number of jobs taken."""
        self._follow_sets(starting=False)
        taken = 0
        for network, embedder in self.embedders.items():
            with self._database.write() as connection:
                lease = self._config.timeout + _LEASE
                jobs = images.claim_jobs(connection, network, self._config.batch_size, time.time(), lease)
            if jobs:
                # A job gets this far only by outliving the workers that took it.
                tried = [job for job in jobs if job.attempts <= len(RETRY_AFTER) + 1]
                results = dict.fromkeys(
                    jobs, ImageError("workers stopped again and again while embedding it")
                )
                self._finish(
                    {**results, **dict(zip(tried, embedder.embed([job.image for job in tried]), strict=True))}
                )
            taken += len(jobs)
        return taken

    def _run(self) -> None:
        waiting = False
        while not self._stopping.is_set():
            try:
                taken, waiting = self.work(), False
            except (DatabaseDown, KafkaDown, Reposition) as error:
                if not waiting:
                    logger.warning("images is waiting: %s", error)
                taken, waiting = 0, True
            except Exception as error:
                self.failure = error
                return
            if not taken:
                self._stopping.wait(_IDLE)

    def _follow_sets(self, *, starting: bool) -> None:
        with self._database.read() as connection:
            networks = networks_of(self._active_sets.featurizer(connection).feature_sets.values())
        for name in networks.keys() - self.embedders.keys() - self._unloadable:
            try:
                self.embedders[name] = Embedder(networks[name], self._config, self._cache)
            except UserError as error:
                if starting:
                    raise
                # Someone else has brought in a set, which is no reason for this worker to stop serving.
                self._unloadable.add(name)
                logger.error("Images for %s wait for another worker: %s", name, error)

    def _finish(self, results: dict[Job, bytes | ImageError]) -> None:
        item_ids = [job.item_id for job in results]
        with self._sequencer.transaction("images") as transaction:
            connection = transaction.connection
            # A job that was replaced meanwhile is about another picture, or about none.
            current = {job.identity for job in images.jobs_of(connection, item_ids)}
            results = {job: result for job, result in results.items() if job.identity in current}
            items, featurizer = (
                catalog.load_items(connection, item_ids),
                self._active_sets.featurizer(connection),
            )
            changed, failed = [], []
            for job, result in results.items():
                item = items[job.item_id]
                if isinstance(result, ImageError):
                    failed.append(_failed(job, result))
                elif item.image == job.image and item.image_embeddings.get(job.network) != result:
                    embeddings = item.image_embeddings | {job.network: result}
                    changed.append(featurizer.with_vectors(replace(item, image_embeddings=embeddings)))
            transaction.put_items(changed)
            images.replace_jobs(connection, results, failed)
        if changed:
            self._sequencer.publish()


def _failed(job: Job, error: ImageError) -> Job:
    again = error.retry and job.attempts <= len(RETRY_AFTER)
    if job.attempts == 1 or not again:
        verdict = "will be retried" if again else "is given up"
        logger.warning("The image of item %r %s: %s", job.item_id, verdict, error.reason)
    return job._replace(
        reason=error.reason, due_at=time.time() + RETRY_AFTER[job.attempts - 1] if again else None
    )
