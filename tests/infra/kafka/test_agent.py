"""Each of our changes to Faust, seen from a reader."""

import asyncio
import contextlib
import time

import pytest

from infra.kafka.agent import Agent
from infra.kafka.cluster import Cluster
from infra.kafka.publisher import Publisher
from infra.kafka.task import Task
from infra.store.database import DatabaseDown, TransactionTimeout
from streams.settings import check_config


class Recording(Task):
    name = "recording"
    wait = 0.05

    def __init__(self, topic, first=0, faults=()):
        self.topics, self.next, self.faults = [topic], first, list(faults)
        self.batches, self.committed, self.released = [], [], 0

    def start(self, committed):
        self.committed.append(dict(committed))
        return dict.fromkeys(committed, self.next)

    def handle(self, batch):
        if batch.records and self.faults:
            raise self.faults.pop()
        if batch.records:
            self.batches.append([record.value for record in batch.records])
            self.next = batch.spans[self.topics[0], 0][1]

    def durable(self):
        return {(self.topics[0], 0): self.next}

    def release(self):
        self.released += 1


VALUES = [b"zero", b"one", b"\xff not JSON", None, b"four"]


@pytest.fixture
def kafka(real_tables):
    config = check_config(real_tables).kafka
    Cluster(config).create_topic(config.topic("items"), 1, {})
    publisher = Publisher(config, linger_ms=1000)
    for value in VALUES:
        publisher.send("items", "key", value)
    publisher.flush(60)
    return config


@contextlib.asynccontextmanager
async def running(kafka, task, folder):
    agent = Agent(kafka, task, folder=str(folder), session_timeout=6, embedded=False)
    await agent.start()
    try:
        yield agent
    finally:
        await agent.stop()


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():
            await asyncio.sleep(0.02)


def test_a_fetch_is_one_event_of_raw_bytes_from_the_reader_s_own_offset(kafka, tmp_path):
    first, second = Recording(kafka.topic("items"), 1), Recording(kafka.topic("items"), 3)

    async def run():
        for task in (first, second):
            async with running(kafka, task, tmp_path):
                await until(lambda task=task: task.batches)

    asyncio.run(run())
    assert (first.batches, first.released) == ([VALUES[1:]], 1)
    # Kafka had been told how far the first came, and the second still read from where it chose.
    assert (list(second.committed[0].values()), second.batches) == ([5], [VALUES[3:]])


def test_a_batch_comes_again_after_an_outage(kafka, tmp_path):
    task = Recording(kafka.topic("items"), faults=[DatabaseDown("away")])

    async def run():
        async with running(kafka, task, tmp_path) as agent:
            await until(lambda: task.batches)
            assert agent.failure is None

    asyncio.run(run())
    assert (task.batches, len(task.committed)) == ([VALUES], 2)


def test_a_batch_that_times_out_comes_again_in_smaller_ones(kafka, tmp_path):
    task = Recording(kafka.topic("items"), faults=[TransactionTimeout("too slow")])

    async def run():
        async with running(kafka, task, tmp_path):
            await until(lambda: task.next == len(VALUES))

    asyncio.run(run())
    assert task.batches[0] == VALUES[:1]
    assert [value for batch in task.batches for value in batch] == VALUES


@pytest.mark.parametrize(
    ("first", "faults", "reason"), [(0, [ValueError("a bug")], "a bug"), (99, [], "needs offset 99")]
)
def test_an_error_or_a_missing_offset_stops_the_agent_and_skips_nothing(
    kafka, tmp_path, first, faults, reason
):
    task = Recording(kafka.topic("items"), first, faults)

    async def run():
        async with running(kafka, task, tmp_path) as agent:
            await until(lambda: agent.failure)
            return agent.failure

    assert reason in str(asyncio.run(run()))
    assert task.batches == []


def test_a_standby_keeps_polling_and_takes_over(kafka, tmp_path):
    tasks = [Recording(kafka.topic("items"), 5) for _ in range(2)]

    async def run():
        async with running(kafka, tasks[0], tmp_path) as one, running(kafka, tasks[1], tmp_path) as other:
            await until(
                lambda: (
                    sorted(len(each.positions) for each in (one, other) if each.positions is not None)
                    == [0, 1]
                )
            )
            standby, owner = sorted((one, other), key=lambda agent: len(agent.positions))
            since = time.monotonic()
            await until(lambda: standby.beat > since)
            await owner.stop()
            await until(lambda: standby.positions)
            return standby.positions

    assert asyncio.run(run()) == {(kafka.topic("items"), 0): 5}
