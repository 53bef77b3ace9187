import msgspec
import pytest

from schemas.log import LOG_FORMAT, LogRecord, SessionLink, decode_record, encode, pack

ENTRIES = [SessionLink("s", "u", 1.0)] * 20
# As another build of Zstandard packed them.
STORED = bytes.fromhex("28b52ffd607f00d5000088dc001494a46c696e6ba173a175cb3ff0000200663615288025")


def entries_of(packed):
    return decode_record(encode(LogRecord(LOG_FORMAT, 1, [], packed=packed))).entries


def test_packed_entries_are_read_whoever_packed_them():
    assert entries_of(STORED) == entries_of(pack([msgspec.Raw(encode(each)) for each in ENTRIES])) == ENTRIES


@pytest.mark.parametrize("packed", [STORED[:-3], b"other bytes", b""])
def test_damaged_entries_are_a_record_that_cannot_be_decoded(packed):
    with pytest.raises(msgspec.DecodeError):
        entries_of(packed)
