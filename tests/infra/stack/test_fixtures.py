import psycopg
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.servers import own_tables
from tests.support.waiting import wait_until


def test_a_tests_topics_and_database_go_when_it_ends(servers):
    admin = AdminClient({"bootstrap.servers": servers.kafka})
    with own_tables(servers) as tables, psycopg.connect(tables["database"]["url"]) as connection:
        database, topic = connection.info.dbname, tables["kafka"]["prefix"] + ".items"
        admin.create_topics([NewTopic(topic, 1)])[topic].result()
        wait_until(lambda: topic in admin.list_topics().topics)

    wait_until(lambda: topic not in admin.list_topics().topics)
    with psycopg.connect(servers.database_url) as connection:
        assert not connection.execute("SELECT FROM pg_database WHERE datname = %s", [database]).rowcount
