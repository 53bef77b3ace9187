"""The time limits that depend on each other, in seconds, each with its reason."""

# When a worker stalls. Each of these must be longer than the one before.

# How long a transaction waits for Kafka to acknowledge the outbox. The transaction idles meanwhile.
OUTBOX_ACKNOWLEDGED = 6.0
# A transaction that waits this long for its worker is ended, which frees its locks.
TRANSACTION_IDLE = 15.0
# A statement that waits this long for a lock fails. A stalled worker's lock has been freed by then.
LOCK_WAIT = 20.0
# An agent that has not done a round for this long is reported as stalled. A rebalance waits as long for it.
AGENT_STALLED = 30.0
# After this long its worker exits, to be restarted.
AGENT_STUCK = 300.0

# How long a stopping worker has to finish its batches. A supervisor must wait longer before it kills it:
# see stop_grace_period in docker-compose.yml.
WORKER_STOP = 20.0
