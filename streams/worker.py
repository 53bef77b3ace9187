"""A worker: the agents of its roles, and a watch over them."""

import asyncio
import logging
import socket
import tempfile
import threading
import time
from collections.abc import Collection, Mapping

from infra.kafka.agent import Agent
from infra.kafka.driver import Driver
from infra.kafka.poller import Poller
from infra.kafka.task import Task
from policy.features.base import FeatureSet
from policy.model import ModelSpec
from schemas.config import Config
from schemas.errors import UserError, suggest
from schemas.monitoring import WORKING
from streams.admin.init import check_topics
from streams.admin.retention.housekeeper import Housekeeper
from streams.admin.retention.settings import store_retention
from streams.admin.shared_settings import SettingsWatch, store_join_settings, store_split
from streams.features.binding import bind_feature_sets
from streams.models.generations import register_models
from streams.monitoring.vitals import Vitals, state_of
from streams.runtime.sequencer import Sequencer
from streams.servers import Servers, connect
from streams.serving.interpreter import collect_seldom, tune_interpreter
from streams.serving.warm_up import warm_up_learning
from streams.tasks.decide import DecideTask
from streams.tasks.featurize import FeaturizeTask
from streams.tasks.images import ImageWorker
from streams.tasks.join import JoinTask
from streams.tasks.learn import LearnTask
from streams.web.probes import listen_as_worker, reporting

__all__ = ["ROLES", "Worker"]

logger = logging.getLogger(__name__)

ROLES = ("featurize", "decide", "join", "learn", "images")
# An agent that has neither done its round nor knowingly waited for this long is stuck.
_STUCK_AFTER = 300.0
_STOP_WITHIN = 20.0
_EMBEDDED_SESSION = 3.0


class Worker:
    """Runs the stages of its roles on Kafka and Postgres, as `slateloop worker` does."""

    def __init__(self, config: Config, roles: Collection[str] = ROLES) -> None:
        for role in roles:
            if role not in ROLES:
                raise UserError(f"unknown role '{role}'; {suggest(role, ROLES)}")
        self.config, self.roles = (
            config,
            [role for role in roles if role != "images" or config.features.image],
        )
        if not self.roles:
            raise UserError("the role images has nothing to do; add [features.image] to the configuration")
        self.images: ImageWorker | None = None
        self._housekeeper: Housekeeper | None = None
        self.agents: list[Driver] = []
        self.stopping = threading.Event()

    @property
    def is_ready(self) -> bool:
        """Whether every agent has joined its group and knows where to read."""
        return bool(self.agents or self.images) and all(agent.positions is not None for agent in self.agents)

    def run(self) -> None:
        """Until `stopping` is set. What it cannot wait out, it raises."""
        collect_seldom()
        with (
            listen_as_worker(self.config) as listener,
            connect(self.config) as servers,
            tempfile.TemporaryDirectory(prefix="slateloop-") as folder,
        ):
            check_topics(servers)
            feature_sets = bind_feature_sets(self.config, servers.database)
            register_models(servers, feature_sets, adopt_parameters="learn" in self.roles)
            if "decide" in self.roles:
                store_split(servers.database, self.config)
            if "join" in self.roles:
                store_join_settings(servers.database, self.config)
            for name, features in feature_sets.items() if "learn" in self.roles else ():
                warm_up_learning(ModelSpec.from_config(self.config, name, features))
            settings = SettingsWatch(servers.database, self.config, decides="decide" in self.roles)
            tasks = self._tasks(servers, feature_sets, settings)
            if "images" in self.roles and self.config.features.image:
                self.images = ImageWorker(servers, self.config.features.image)
                self.images.start()
            if {"featurize", "learn"} & set(self.roles):
                store_retention(servers.database, self.config.retention, may_shorten=False)
                self._housekeeper = Housekeeper(servers)
                self._housekeeper.start()
            tune_interpreter(only_decides=self.roles == ["decide"])
            asyncio.run(self._report_and_run(servers, tasks, settings, folder, listener))

    def _tasks(
        self, servers: Servers, feature_sets: Mapping[str, FeatureSet], settings: SettingsWatch
    ) -> list[Task]:
        def sequencer() -> Sequencer:
            made = Sequencer(servers, feature_sets.values())
            settings.listen(made.follow)
            return made

        tasks: list[Task] = []
        if "featurize" in self.roles:
            tasks.append(FeaturizeTask(sequencer()))
        if "decide" in self.roles:
            tasks.append(DecideTask(servers, feature_sets))
        if "join" in self.roles:
            tasks.append(JoinTask(sequencer()))
        if "learn" in self.roles:
            tasks += [LearnTask(servers, name) for name in self.config.policies]
        return tasks

    def _states(self) -> dict[str, str]:
        images = {"images": "failed" if self.images.failure else WORKING} if self.images else {}
        return {agent.task.name: state_of(agent) for agent in self.agents} | images

    async def _report_and_run(
        self,
        servers: Servers,
        tasks: list[Task],
        settings: SettingsWatch,
        folder: str,
        listener: socket.socket,
    ) -> None:
        decide = next((task for task in tasks if isinstance(task, DecideTask)), None)
        vitals = Vitals(
            self.roles, self._states, settings, *((decide.replica, decide.latencies) if decide else ())
        )
        async with reporting(self.config, servers.database, vitals, listener):
            await self._run(tasks, folder, embedded=servers.cluster.is_embedded)

    async def _run(self, tasks: list[Task], folder: str, *, embedded: bool) -> None:
        session = _EMBEDDED_SESSION if embedded else self.config.worker.session_timeout
        self.agents = [
            Poller(self.config.kafka, task, session_timeout=session, embedded=embedded)
            if isinstance(task, DecideTask)
            else Agent(self.config.kafka, task, folder=folder, session_timeout=session, embedded=embedded)
            for task in tasks
        ]
        starting = asyncio.create_task(self._start_agents())
        try:
            await self._watch(starting)
        finally:
            starting.cancel()
            stops = [asyncio.create_task(agent.stop()) for agent in self.agents]
            for helper in (self.images, self._housekeeper):
                if helper:
                    stops.append(asyncio.create_task(asyncio.to_thread(helper.stop, _STOP_WITHIN)))
            if stops:
                await asyncio.wait(stops, timeout=_STOP_WITHIN)

    async def _start_agents(self) -> None:
        await asyncio.gather(*(agent.start() for agent in self.agents))

    async def _watch(self, starting: asyncio.Task[None]) -> None:
        announced = False
        while not self.stopping.is_set():
            await asyncio.sleep(0.1)
            if starting.done():
                starting.result()
            for helper in (self.images, self._housekeeper):
                if helper and helper.failure:
                    raise helper.failure
            for agent in self.agents:
                if agent.failure:
                    raise agent.failure
                if time.monotonic() > agent.beat + _STUCK_AFTER:
                    raise RuntimeError(f"{agent.task.name} has made no progress for {_STUCK_AFTER:g} s")
            if self.is_ready and not announced:
                announced = True
                logger.info("The worker is ready: %s.", ", ".join(self.roles))
