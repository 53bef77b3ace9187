"""Deletes by hand what no time limit deletes."""

import json
import time
from dataclasses import replace
from itertools import islice

from msgspec import structs

from infra.kafka.publisher import Publisher
from infra.store import catalog, erasures, purges
from infra.store.commits import read_last_commit
from infra.store.dead_letters import delete_older
from infra.store.models import live_models
from infra.store.monitoring.periods import latest_period
from infra.store.monitoring.rewards import read_state, save_state
from infra.store.monitoring.samples import pulses_since
from infra.store.retention import forget_policy, read_retention
from infra.store.snapshots import discard, mark_discarded, overwrite, snapshots
from schemas import timing
from schemas.errors import UserError
from schemas.log import Item
from streams.admin.model_control import live_model
from streams.runtime.sequencer import Sequencer
from streams.servers import Servers
from streams.stages.mapping import MAPPED

# The join waits for the same lock, so each transaction is short.
_PAGE = 250
_ACKNOWLEDGED_WITHIN = 60.0


def purge_dead_letters(servers: Servers, older_than: float, reason: str) -> int:
    """Their topic is cut too, unless only those with a `reason` are to go."""
    before, cluster = time.time() - older_than, servers.cluster
    if not (reason or cluster.is_embedded):
        cluster.delete_records(cluster.offsets_at(servers.partitions("dead-letters"), before))
    return delete_older(servers.database, before, reason)


def purge_items(servers: Servers, older_than: float) -> int:
    """Forgets removed items. It goes through the log, so that a restored backup forgets them at the same point."""
    before, sequencer, purged = time.time() - older_than, Sequencer(servers, []), 0

    def is_old(item: Item) -> bool:
        return item.removed and item.time <= before

    with servers.database.read() as connection:
        item_ids = iter([item.item_id for item in catalog.all_items(connection) if is_old(item)])
    while page := list(islice(item_ids, _PAGE)):
        with sequencer.transaction("purge") as transaction:
            items = [
                Item(
                    each.item_id,
                    each.number,
                    each.time,
                    each.first_seen,
                    removed=True,
                    implied=each.implied,
                    purged=True,
                )
                for each in catalog.load_items(transaction.connection, page).values()
                if is_old(each)
            ]
            transaction.put_items(items)
        sequencer.publish()
        purged += len(items)
    return purged


def purge_taggings(servers: Servers, older_than: float | None) -> int:
    """Withdraws the tags given that long ago, or else those on items that are out of the catalogue.

    It sends events, as the users might have, so that the join and every model keep their counts in step.
    """
    publisher, sent, now = Publisher(servers.config.kafka), 0, time.time()
    with servers.database.read() as connection:
        has_catalog = read_last_commit(connection).state.tally.has_catalog
        for page in purges.taggings_before(connection, now - (older_than or 0.0)):
            items = catalog.load_items(
                connection, {each.item_id for each in page} if older_than is None else ()
            )
            for user_id, item_id, spelling in page:
                if older_than is not None or (items[item_id].removed if item_id in items else has_catalog):
                    event = {"type": "tag", "user_id": user_id, "item_id": item_id, "tags": [spelling]}
                    event_json = json.dumps(event | {"removed": True, "time": now, MAPPED: True})
                    publisher.send("tags", user_id, event_json.encode())
                    sent += 1
            publisher.flush(_ACKNOWLEDGED_WITHIN)
    return sent


def purge_erasures(servers: Servers, older_than: float) -> int:
    """Forgets complete erasures. Nothing that Slateloop stores has those users, but the platform or a file may."""
    with servers.database.write() as connection:
        return erasures.forget_complete(connection, time.time() - older_than)


def purge_policy(servers: Servers, name: str) -> int:
    """Deletes a policy's model and all its snapshots, and gives how many those were together."""
    name = live_model(servers, name).name
    if name in servers.config.policies:
        raise UserError(
            f"the configuration declares policies.{name}; take it out, and restart the workers first"
        )
    with servers.database.write() as connection:
        read_last_commit(connection, lock=True)
        live, split = live_models(connection, lock=True).get(name), latest_period(connection)
        if split and name in split.shares:
            raise UserError(f"{name} still has a share of the users; run `slateloop init` without it first")
        for pulse in pulses_since(connection, time.time() - timing.AGENT_STALLED):
            if f"learn.{name}" in pulse.agents:
                raise UserError(
                    f"the worker {pulse.name} is learning {name}; restart it without that policy first"
                )
        if live:
            overwrite(connection, replace(live, live=False))
        read_retention(connection, lock=True)
        forget_policy(connection, name)
        doomed = [each.id for each in snapshots(connection, name)]
        # Snapshots that outlived their policy would never expire, and would hold the log.
        mark_discarded(connection, doomed)
    discard(servers.database, doomed)
    return len(doomed)


def purge_monitor(servers: Servers) -> int:
    """Gives up the monitor's place in the log, and its rows about users, whose erasures it may then miss."""
    with servers.database.write() as connection:
        for pulse in pulses_since(connection, time.time() - timing.AGENT_STALLED):
            if "monitor" in pulse.agents:
                raise UserError(f"the monitor is running in {pulse.name}; stop `slateloop serve` first")
        save_state(connection, structs.replace(read_state(connection, lock=True), next_offset=0))
        return purges.delete_monitored_users(connection)


def purge_images(servers: Servers) -> int:
    """Empties the cache of embeddings by content. Items keep their own."""
    with servers.database.write() as connection:
        return purges.delete_cached_embeddings(connection)
