"""The least that a decider could do: bare aiokafka, putting each request on the decisions topic as it is."""

import asyncio
import sys

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer


async def echo(bootstrap: str, requests: str, decisions: str) -> None:
    consumer = AIOKafkaConsumer(
        requests, bootstrap_servers=bootstrap, group_id=f"{requests}.echo", auto_offset_reset="earliest"
    )
    async with consumer, AIOKafkaProducer(bootstrap_servers=bootstrap, enable_idempotence=True) as producer:
        async for record in consumer:
            await producer.send(decisions, record.value, record.key)


if __name__ == "__main__":
    asyncio.run(echo(*sys.argv[1:]))
