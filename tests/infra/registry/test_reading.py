"""What confluent-kafka's serializers write is read as its JSON would be. The registry is our own stand-in."""

import json
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference
from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from hypothesis import given
from hypothesis import strategies as st

from infra.registry.client import RegistryDown
from infra.registry.formats import check_registry
from schemas.errors import UserError
from streams.stages.intake import BadRecord
from tests.support.registry import Registry, record
from tests.support.topic_reader import TopicReader

NOON = datetime(2025, 3, 1, 12, 0, 0, 500_000, UTC)
PRODUCT = record("Product", sku="string", name=["null", "string"])
BY_SKU = {"item": {"item_id": "sku", "title": "name"}}


def logical(kind, name, **more):
    return {"type": kind, "logicalType": name, **more}


def test_avro_s_logical_types_become_ids_times_and_numbers(registry):
    price = record("Price", amount=logical("bytes", "decimal", precision=8, scale=2))
    schema = record(
        "Product",
        sku=logical("string", "uuid"),
        maker=logical("bytes", "decimal", precision=20, scale=0),
        at=logical("long", "timestamp-micros"),
        since=["null", logical("int", "date")],
        price=["null", price],
        size={"type": "enum", "name": "Size", "symbols": ["S", "L"]},
        labels={"type": "array", "items": "string"},
        photo="bytes",
    )
    paths = {"item_id": "sku", "author_id": "maker", "time": "at", "published": "since", "tags": "labels"}
    reader = TopicReader(
        registry, mapping={"item": paths | {"features": {"price": "price.amount", "size": "size"}}}
    )
    value = {"sku": uuid.UUID(int=7), "maker": Decimal(2**63 + 1), "at": NOON, "since": date(1969, 12, 31)}
    value |= {"price": {"amount": Decimal("19.99")}, "size": "L", "labels": ["tea"], "photo": b"\xff\0"}
    assert reader.event("item", registry.avro(schema, value)) == {
        "item_id": str(uuid.UUID(int=7)),
        "author_id": str(2**63 + 1),
        "time": NOON.timestamp(),
        "published": -86_400,
        "tags": ["tea"],
        "features": {"price": 19.99, "size": "L"},
    }


def test_each_record_is_read_by_its_own_version_and_each_version_is_fetched_once(registry):
    old = registry.avro(record("Product", sku="int", colour="string"), {"sku": 1, "colour": "red"})
    new = registry.avro(record("Product", name="string", sku="long"), {"sku": 2, "name": "Pot"})
    reader, registry.calls = TopicReader(registry, mapping=BY_SKU), []
    events = [reader.event("item", each) for each in (old, new, old, b'{"sku": 3}', new)]
    assert events == [
        {"item_id": "1"},
        {"item_id": "2", "title": "Pot"},
        {"item_id": "1"},
        {"item_id": "3"},
        events[1],
    ]
    assert len(registry.calls) == 2


def test_a_record_s_name_tells_kinds_apart_in_a_union_of_referenced_schemas(registry):
    opened, bought = (record(name, item_id="int", user_id="int") for name in ("shop.Opened", "shop.Bought"))
    references = []
    for each in (opened, bought):
        registry.client.register_schema(each["name"], Schema(json.dumps(each), "AVRO"))
        references.append(SchemaReference(each["name"], each["name"], 1))
    union, fields = Schema('["shop.Opened", "shop.Bought"]', "AVRO", references), {"item_id": 1, "user_id": 2}
    reader = TopicReader(registry, mapping={"click": {"action": "$record"}})
    assert reader.event("click", registry.avro(union, ("shop.Bought", fields)))["action"] == "Bought"
    assert reader.event("click", registry.avro(opened, fields))["action"] == "Opened"

    nested = record("Event", body=[opened, bought], about=["null", record("About", device="string")])
    value = registry.avro(nested, {"body": ("shop.Bought", fields), "about": {"device": "phone"}})
    paths = {"request_id": "body.$record", "context": "about"}
    assert TopicReader(registry, mapping={"request": paths}).event("request", value) == {
        "request_id": "Bought",
        "context": {"device": "phone"},
    }


def test_debezium_s_envelope_and_key_are_read_as_connect_s_avro_converter_writes_them(registry):
    day = {"type": "int", "connect.name": "io.debezium.time.Date"}
    weight = record("io.debezium.data.VariableScaleDecimal", scale="int", value="bytes")
    row = record(
        "Value",
        id="int",
        since=["null", day],
        weight=weight | {"connect.name": weight["name"]},
        net=weight["name"],
    )
    schema = record("Envelope", before=["null", row], after=["null", "Value"], op="string")
    kettle = {
        "id": 1001,
        "since": 2,
        "weight": {"scale": 2, "value": b"}"},
        "net": {"scale": 1, "value": b"\xff"},
    }
    paths = {
        "item_id": "after.id",
        "published": "after.since",
        "features": {"w": "after.weight", "n": "after.net"},
    }
    reader, gone = TopicReader(registry, mapping={"item": paths}), {"item_id": "1001", "removed": True}
    assert reader.event("item", registry.avro(schema, {"before": None, "after": kettle, "op": "r"})) == {
        "item_id": "1001",
        "published": 2 * 86_400,
        "features": {"w": 1.25, "n": -0.1},
    }
    assert reader.event("item", registry.avro(schema, {"before": kettle, "after": None, "op": "d"})) == gone
    assert (
        reader.event("item", None, registry.avro(record("Key", id="int"), {"id": 1001}, part="key")) == gone
    )


def test_a_key_of_eight_bytes_is_avro_only_if_its_schema_is_one_of_the_topic_s_keys(registry):
    reader = TopicReader(registry)
    of_values = registry.avro("int", 100_000, "slateloop.items", "value")
    of_keys = registry.avro("long", 100_000, "slateloop.items", "key")
    assert len(of_keys) == len(of_values) == 8
    assert reader.event("item", None, of_keys)["item_id"] == "100000"
    for long in (of_values, (2**40).to_bytes(8)):
        assert reader.event("item", None, long)["item_id"] == str(int.from_bytes(long))


def field(number, name, kind, more=""):
    typed = f'type_name: "{kind}"' if kind.startswith(".") else f"type: TYPE_{kind}"
    return f'field {{ name: "{name}" number: {number} {typed} {more} }}'


REPEATED = "label: LABEL_REPEATED"
PROTO_FILES = [
    f'name: "price.proto" package: "shop" syntax: "proto3" dependency: "google/type/money.proto" '
    f'message_type {{ name: "Price" {field(1, "gross", ".google.type.Money")} }}',
    f"""name: "shop.proto" package: "shop" syntax: "proto3"
    dependency: ["price.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
    enum_type {{ name: "Size" value {{ name: "SMALL" number: 0 }} value {{ name: "LARGE" number: 1 }} }}
    message_type {{
      name: "Product" {field(1, "sku_number", "INT64")} {field(2, "at", ".google.protobuf.Timestamp")}
      {field(3, "price", ".shop.Price")} {field(4, "size", ".shop.Size")} {field(5, "stock", "INT32")}
      {field(6, "tags", "STRING", REPEATED)} {field(7, "views", ".google.protobuf.Int64Value")}
    }}
    message_type {{
      name: "Web"
      nested_type {{
        name: "Visit" {field(1, "request_id", "STRING")} {field(2, "size", "INT32")}
        {field(3, "candidates", "STRING", REPEATED)} {field(4, "context", ".shop.Web.Visit.ContextEntry", REPEATED)}
        {field(5, "home", "BOOL", "oneof_index: 0")} {field(6, "search", "STRING", "oneof_index: 0")}
        oneof_decl {{ name: "page" }}
        nested_type {{
          name: "ContextEntry" options {{ map_entry: true }} {field(1, "key", "STRING")} {field(2, "value", "STRING")}
        }}
      }}
    }}""",
]


@pytest.fixture(scope="module")
def message():
    """Makes a message of the files above, by its name."""
    pool = descriptor_pool.Default()
    for text in PROTO_FILES:
        pool.Add(text_format.Parse(text, FileDescriptorProto()))
    return lambda name, **fields: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))(**fields)


def test_protobuf_is_read_with_its_imports_and_an_item_s_zeros_count(registry, message):
    features = {"price": "price.gross.amount", "size": "size", "stock": "stock", "views": "views"}
    reader = TopicReader(
        registry, mapping={"item": {"item_id": "sku_number", "time": "at", "features": features}}
    )
    price = {"gross": {"units": 19, "nanos": 990_000_000}}
    product = message("shop.Product", sku_number=2**60 + 1, at=NOON, price=price, views={"value": 7})
    assert reader.event("item", registry.protobuf(product)) == {
        "item_id": str(2**60 + 1),
        "time": NOON.timestamp(),
        "tags": [],
        "features": {"price": 19.99, "size": "SMALL", "stock": 0, "views": 7},
    }
    key = registry.protobuf(message("shop.Product", sku_number=5), "items", "key")
    assert reader.event("item", None, key) == {"item_id": "5", "removed": True}


def test_a_request_s_protobuf_zeros_are_not_set_and_a_oneof_says_which_it_holds(registry, message):
    visit = message("shop.Web.Visit", request_id="r", context={"device": "phone"}, search="")
    reader = TopicReader(registry, mapping={"request": {"session_id": "page", "user_id": "$record"}})
    assert reader.event("request", registry.protobuf(visit)) == {
        "request_id": "r",
        "user_id": "Visit",
        "session_id": "search",
        "context": {"device": "phone"},
    }


def test_json_schema_is_read_with_a_registry_and_without(registry):
    schema = {"title": "Product", "type": "object", "properties": {"sku": {"type": "integer"}}}
    value, key = (
        registry.json(schema, {"sku": 1, "name": "Pot"}),
        registry.json(schema, {"sku": 1}, part="key"),
    )
    for reader in (TopicReader(registry, mapping=BY_SKU), TopicReader(mapping=BY_SKU)):
        assert reader.event("item", value) == {"item_id": "1", "title": "Pot"}
        assert reader.event("item", b"\0\0\0\1\0" + value[5:]) == {"item_id": "1", "title": "Pot"}
        assert reader.event("item", None, key) == {"item_id": "1", "removed": True}
    assert (
        TopicReader(registry, mapping={"item": {"item_id": "$record"}}).event("item", value)["item_id"]
        == "Product"
    )


def test_a_prefix_may_name_its_schema_by_guid_and_a_path_may_lead_into_the_key(registry):
    value = b"\1" + uuid.UUID(int=1).bytes + registry.avro(PRODUCT, {"sku": "a", "name": "Pot"})[5:]
    key = registry.avro(record("Key", number="int"), {"number": 7}, part="key")
    reader = TopicReader(registry, mapping={"item": {"item_id": "$key.number", "title": "name"}})
    assert reader.event("item", value, key) == {"item_id": "7", "title": "Pot"}
    assert reader.event("item", None, key) == {"item_id": "7", "removed": True}


def test_without_a_registry_the_reason_says_what_the_record_seems_to_be_and_what_to_set(registry, message):
    avro, protobuf = (
        registry.avro(PRODUCT, {"sku": "a"}),
        registry.protobuf(message("shop.Product", sku_number=1)),
    )
    reader = TopicReader()
    for reason, words in [
        (reader.reason("item", avro), "the record seems to be Avro"),
        (reader.reason("item", protobuf), "the record seems to be Protobuf"),
        (
            reader.reason("item", None, registry.avro("string", "abcdef", part="key")),
            "key: it seems to be Avro",
        ),
    ]:
        assert reason.startswith(words)
        assert reason.endswith("set schema_registry.url")
    assert "Avro container file" in reader.reason("item", b"Obj\1\4\x14avro.codec")
    assert "Glue" in reader.reason("item", b"\3\0" + bytes(16) + b"\2a")


def test_an_unknown_schema_is_a_dead_letter_and_a_flow_of_them_asks_once(registry):
    reader = TopicReader(registry)
    for _ in range(3):
        assert "names schema 9, which the schema registry at" in reader.reason("item", b"\0\0\0\0\x09\2a")
    assert len(registry.calls) == 1


def test_bytes_that_do_not_fit_their_schema_are_dead_letters(registry, message):
    good = [
        registry.avro(
            record("Item", item_id="string", time=logical("long", "timestamp-millis")),
            {"item_id": "a", "time": NOON},
        ),
        registry.protobuf(message("shop.Web.Visit", request_id="r")),
        registry.json({"type": "object"}, {"item_id": "a"}),
    ]
    reader = TopicReader(registry)
    for value, form in zip(good, ("Avro", "Protobuf", "JSON"), strict=True):
        assert reader.reason("item", value[:-1]).startswith(f"the record is not {form} of schema")

    @given(st.sampled_from(good), st.integers(5, 12), st.binary(max_size=20))
    def nothing_else_is_raised(value, kept, tail):
        try:
            assert reader.event("item", value[:kept] + tail)["item_id"]
        except BadRecord as error:
            assert str(error).isprintable()

    nothing_else_is_raised()


@pytest.mark.parametrize(
    "fault", [None, (503, "<html>"), (429, {}), (404, "no such host"), (200, "a portal")]
)
def test_a_registry_that_is_away_is_an_outage_for_new_schemas_alone(fault):
    with Registry() as registry:
        known, new = (
            registry.avro(PRODUCT, {"sku": "a"}),
            registry.avro(record("Product", sku="int"), {"sku": 1}),
        )
        reader = TopicReader(registry, mapping=BY_SKU)
        reader.event("item", known)
    registry.fault = fault
    with registry if fault else pytest.MonkeyPatch.context():
        assert reader.event("item", known)["item_id"] == "a"
        with pytest.raises(RegistryDown, match=registry.url):
            reader.event("item", new)
    registry.fault = None
    with registry:
        assert reader.event("item", new)["item_id"] == "1"


def test_credentials_are_sent_and_wrong_ones_are_named_and_not_waited_out(registry):
    value, registry.login = registry.avro(record("Item", item_id="int"), {"item_id": 1}), "key:s3cret"
    for password, url in (("s3cret", None), (None, "//key:s3cret@"), ("wr0ng", None), (None, "//key:wr0ng@")):
        table = {
            "url": registry.url.replace("//", url or "//"),
            "username": password and "key",
            "password": password,
        }
        reader = TopicReader(schema_registry=table)
        if "s3cret" in (password or url):
            assert reader.event("item", value) == {"item_id": "1"}
            continue
        for ask in (lambda: reader.event("item", value), lambda: check_registry(reader.config)):  # noqa: B023
            with pytest.raises(UserError, match=r"401.*credentials") as raised:
                ask()
            assert not isinstance(raised.value, RegistryDown)
            assert "wr0ng" not in str(raised.value)


def test_a_missing_extra_is_named_in_one_line(registry, monkeypatch):
    monkeypatch.setitem(sys.modules, "infra.registry.decoder", None)
    with pytest.raises(
        UserError, match=r"^\[schema_registry\] needs \w+; run: pip install .slateloop\[registry\].$"
    ):
        TopicReader(registry)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"url": "registry:8081"}, "must look like https://"),
        ({"write_avro": ["decisions"]}, "write_avro needs url"),
        ({"url": "http://127.0.0.1:1", "username": "key"}, "SLATELOOP_SCHEMA_REGISTRY_PASSWORD"),
        ({"url": "http://127.0.0.1:1", "ca_file": "none.pem"}, "there is no file"),
        ({"url": "http://127.0.0.1:1", "client": {"time": {"out": 1}}}, "Unrecognized properties: time.out"),
    ],
)
def test_wrong_settings_are_named(table, words):
    with pytest.raises(UserError, match=words):
        TopicReader(schema_registry=table)
