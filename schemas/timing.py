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

# A worker that died between its commit and its publishing leaves its outbox for the others, who look this often.
OUTBOX_POLL = 1.0
# So the outbox is empty within this long, unless no worker runs.
OUTBOX_EMPTIED = OUTBOX_POLL + 2 * OUTBOX_ACKNOWLEDGED + 2

# From a click to the slates that know of it: two seconds at most. These follow one another, and with
# `worker.checkpoint_every` and a decider's refresh they must add up to less.

# The join reads, and asks where the topics end, this often.
JOIN_ROUND = 0.2
# Events that belong together reach their topics this far apart at most, so the join's clock trails by as much.
# In history played fast, that is days.
PRODUCER_SKEW = 0.4
# A learner waits this long for the log before it sees to its checkpoint.
LEARN_ROUND = 0.1

# What has expired in event time is deleted this often.
SWEEP_EVERY = 5.0
# It is kept for this much wall time at least. When history is played fast, a day passes while a restarted decider
# has yet to repeat its last decisions, so this must be longer than AGENT_STUCK.
IDS_KEPT = 600.0
# That a vector is still referred to is noted in the database this often, or once in a shorter `history`.
VECTOR_USE_NOTED = 3600.0
# A model's dropped rows stay on record as long, for deciders. One that has been away longer loads the model afresh.
DROPS_KEPT = IDS_KEPT
