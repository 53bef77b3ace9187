"""The internal log, and the traces that feed it, in MessagePack.

These are stored formats: a new field goes at the end of its struct, with a default.
Vectors are little-endian float32 bytes, under the key of their feature set.
"""

import math
from typing import Any, Literal, TypeVar

import msgspec

from schemas.fields import FeatureValue
from schemas.zstandard import zstd

LOG_FORMAT = 2
TRACE_HEADER = "slateloop-trace"
# The policy of the decisions that are made from a file of past impressions.
PAST_POLICY = "history"
_ZSTD_LEVEL = 3

OutcomeKind = Literal["click", "timeout", "correction"]
# The user's vector, and one after another the items' vectors or, where stored, references to them.
SeenVectors = dict[str, tuple[bytes, bytes]]


class Stored(msgspec.Struct, array_like=True, gc=False):
    """The base of what is stored in MessagePack, by the order of its fields."""


class ItemChange(Stored):
    """The parts of an item that one event changed, by paths such as "title" and "features.price"."""

    old: dict[str, Any]  # None where a part was absent
    new: dict[str, Any]
    # By feature set, where the item's vector is a sum of its metadata's and its picture's: the first.
    metadata: dict[str, bytes] = {}


class Item(Stored, tag="item"):
    """All that is known of an item once its events are merged."""

    item_id: str
    number: int  # from 0 in order of arrival, and never reused
    time: float  # of its latest change
    first_seen: float
    published: float | None = None
    title: str | None = None
    author_id: str | None = None
    features: dict[str, FeatureValue] = {}
    tags: list[str] = []
    image: str | None = None
    embedding: bytes | None = None  # as the platform gave it
    image_embeddings: dict[str, bytes] = {}  # of `image`, by network
    removed: bool = False
    deleted: bool = False  # by a tombstone, so that a later event starts it afresh
    vectors: dict[str, bytes] = {}
    attributes: dict[str, FeatureValue] = {}  # features that are kept for filters, and that no model sees
    implied: bool = False  # no catalogue has described it: only interactions or a removal have named it
    legacy: bool = False  # read from a record of log format 1
    # Only in the log. With it, the other fields hold no more than models read: see `streams.stages.item_changes`.
    change: ItemChange | None = None
    purged: bool = False  # only in the log: the database has forgotten it

    @property
    def born(self) -> float:
        return self.first_seen if self.published is None else self.published


class User(Stored, tag="user"):
    """All that is known of a user once their events are merged. With `removed`, their erasure."""

    user_id: str
    time: float
    features: dict[str, FeatureValue] = {}
    removed: bool = False


class SlateFeedback(Stored):
    """Some items of one slate, with their rewards and with what the decision saw."""

    request_id: str
    user_id: str | None
    policy: str
    kind: OutcomeKind
    time: float
    decided_at: float
    item_ids: list[str]
    positions: list[int]
    rewards: list[float]
    vectors: SeenVectors = {}
    context: dict[str, FeatureValue] = {}
    number: int = 0  # among its decision's outcomes
    sequence: int = 0  # among all outcomes
    session_id: str | None = None
    placement: str | None = None
    priors: list[float] = []  # as in its `DecisionRecord`, for these items
    legacy: bool = False  # read from a record of log format 1
    provisional: bool = False  # of a click in an open window, which a `Settlement` will repeat


class Observation(SlateFeedback, tag="outcome"):
    """An outcome."""


class Settlement(SlateFeedback, tag="settlement"):
    """A click once more, with its reward as its window closed, for policies that learn it beside the zeros.

    It is no outcome, and counts nowhere.
    """


Form = TypeVar("Form", bound=SlateFeedback)


class Interaction(Stored, tag="interaction"):
    """A click as it enters the visitor's history. One inside a slate follows its `Observation`."""

    user_id: str | None
    session_id: str | None
    item_id: str
    time: float
    reward: float  # negative for a dislike
    action: str = "click"
    policy: str | None = None  # whose slate held the item. None outside any slate
    is_presumed: bool = False  # it named no request, and was matched to the slate by its visitor and item


class SessionLink(Stored, tag="link"):
    """A session was seen with a user, to whom its history passes."""

    session_id: str
    user_id: str
    time: float


class TagUse(Stored):
    """What giving or withdrawing one tag changes in the counts."""

    key: str  # the same for all spellings
    spelling: str
    uses: int  # 1 when it is new for this user and item, 0 for a repeat, -1 when it is withdrawn
    taggers: int  # the change in the number of distinct users of this tag


class Tagging(Stored, tag="tagging"):
    """A user's tags on an item, as changes of counts."""

    user_id: str
    item_id: str
    time: float
    tags: list[TagUse]
    reward: float = 1.0
    legacy: bool = False  # read from a record of log format 1


Entry = Item | User | Observation | Tagging | Interaction | SessionLink | Settlement


class Watermarks(Stored):
    """How far the join may go, in event time."""

    clock: float  # windows that end by this time close
    decided: float  # every decision up to this time has been read


class Scope(Stored):
    """The shards that a join's transaction had, and what it found of the clicks that other shards write too."""

    shards: list[int]  # the partitions of the decisions that its worker read
    began: int  # the log's last sequence then
    pending: list[int] | None = None  # the numbers of the pending clicks that it loaded
    unloaded_from: float = math.inf
    held_from: float = math.inf


class Step(Stored):
    """One transaction's inputs, from which a restored database does it again."""

    stage: str
    wall: float
    ranges: list[tuple[str, int, int, int]] = []  # topic, partition, first offset, next offset
    watermarks: Watermarks | None = None
    records: int = 1  # how many log records it fills
    most_due: int = 2000  # the most windows that it closes, and the most pending clicks that it settles
    legacy: bool = False  # read from a record of log format 1
    scope: Scope | None = None


class LogRecord(Stored):
    """One Kafka record of the log. Readers take the next `sequence` and drop any other."""

    format: int
    sequence: int
    entries: list[Entry]
    step: Step | None = None  # on the first record of a transaction
    vectors: dict[bytes, bytes] = {}  # items' vectors that later entries refer to, by their references
    # These two are only ever seen on the wire, as `decode_record` applies them.
    packed: bytes | None = None  # the entries, compressed
    renumbered: int = (
        0  # to be added to each outcome's `sequence`, for those that other shards committed first
    )


class DecisionRecord(Stored):
    """A decision as the join needs it."""

    request_id: str
    user_id: str | None
    policy: str
    time: float
    item_ids: list[str]
    positions: list[int]
    vectors: SeenVectors = {}
    context: dict[str, FeatureValue] = {}
    session_id: str | None = None
    placement: str | None = None
    priors: list[float] = []  # the items' next-item scores as they were served. Empty where there were none


class PackedNumbers(Stored):
    """A set of `Item.number`s, as the Rice codes of their gaps."""

    count: int
    low_bits: int
    codes: bytes


class Trace(Stored):
    """What a decision saw. It travels in the header `TRACE_HEADER` of the decision's record."""

    shown: DecisionRecord
    candidate_numbers: bytes = b""  # the `Item.number`s of candidates from the pool, as uint32, unless packed
    candidate_ids: list[str] = []  # the candidates, where the request gave them
    pinned: list[int] = []  # the positions that the request filled
    caps: dict[str, int] = {}  # the most items in the slate for one value, by field
    recent_items: list[str] = []
    similar_to: list[str] = []
    size: int = 0  # of the slate that was asked for
    sources: list[
        tuple[str, int]
    ] = []  # retrieval's, with how many of the unpinned candidates each gave in turn
    packed_candidates: list[PackedNumbers] = []  # on the wire: a set for each source, and then the pinned


encode = msgspec.msgpack.Encoder().encode
_decode_record = msgspec.msgpack.Decoder(LogRecord).decode
_decode_entries = msgspec.msgpack.Decoder(list[Entry]).decode
decode_trace = msgspec.msgpack.Decoder(Trace).decode
decode_item = msgspec.msgpack.Decoder(Item).decode
decode_user = msgspec.msgpack.Decoder(User).decode


def pack(encoded_entries: list[msgspec.Raw]) -> bytes:
    """For `LogRecord.packed`."""
    return zstd.compress(encode(encoded_entries), _ZSTD_LEVEL)


def _unpack(packed: bytes) -> list[Entry]:
    try:
        return _decode_entries(zstd.decompress(packed))
    except zstd.ZstdError as error:
        raise msgspec.DecodeError(str(error)) from None


def decode_record(data: bytes) -> LogRecord:
    """Decodes a record of any format so far, and marks the step and the entries of format 1 as `legacy`.

    A model's tables that are newer than an entry must not learn from it. The stored model never did,
    and a rebuild from the log has to reach its checksum.
    """
    record = _decode_record(data)
    if record.packed is not None and record.format <= LOG_FORMAT:
        record.entries = _unpack(record.packed)
        for entry in record.entries if record.renumbered else ():
            if isinstance(entry, SlateFeedback):
                entry.sequence += record.renumbered
        record.packed, record.renumbered = None, 0
    if record.format == 1:
        if record.step:
            record.step.legacy = True
        for entry in record.entries:
            if isinstance(entry, Item | Observation | Tagging):
                entry.legacy = True
    return record
