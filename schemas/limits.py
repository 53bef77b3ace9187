"""The most that an event may hold. Past a limit it is refused, with the field's name."""

RECORD_BYTES = 1_048_576
NESTING = 64
ID_LENGTH = 512
TAG_LENGTH = 256
TEXT_LENGTH = 20_000
TAGS = 1_000
FEATURES = 1_000
FEATURE_LIST = 5_000
EMBEDDING = 16_384
CANDIDATES = 20_000
SLATE = 1_000
FILTER_DEPTH = 16
FILTER_CONDITIONS = 100
FILTER_VALUES = 10_000
FILTER_BOUND = 64  # characters of text that $gt and the like compare with
SIMILAR_TO = 100
# The most items that cool down for one visitor. Past it, those that began first come back.
COOLDOWN_ITEMS = 10_000
# Live, a click that names no request is looked for in this many of its visitor's latest slates.
MATCHED = 50_000
# Wide enough for epoch nanoseconds, and still a 64-bit integer.
NUMBER = 9e18
REWARD = 1e9
