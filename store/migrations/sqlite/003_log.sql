-- An earlier release must neither read nor write the inbox from here on. This waits for its open transactions.
ALTER TABLE millrace_inbox RENAME COLUMN msg_id TO old_id;
-- Nor may it start a clean-up, which would delete history that a waiting message needs.
ALTER TABLE millrace_turns RENAME COLUMN chore TO name;

-- A renamed handler's name in the code, and when the handler last got a message that had no id of its own.
ALTER TABLE millrace_subscriptions ADD COLUMN renamed TEXT;
ALTER TABLE millrace_subscriptions ADD COLUMN no_id_at INTEGER;

-- The last tick that an operator fired.
ALTER TABLE millrace_schedules ADD COLUMN last_fired INTEGER;

-- What decided a prepared message, and the checks that had failed until then.
ALTER TABLE millrace_decisions ADD COLUMN decided_by TEXT;
ALTER TABLE millrace_decisions ADD COLUMN attempts BLOB;

-- Work outside a transaction that one instance is doing now.
CREATE TABLE millrace_claims (
    id          INTEGER NOT NULL, -- a hash of the work's name
    token       INTEGER NOT NULL,
    ends_at     INTEGER NOT NULL,
    PRIMARY KEY (id)
);

-- What each service does with a topic.
CREATE TABLE millrace_topics (
    service     TEXT NOT NULL,
    topic       TEXT NOT NULL,
    fact        TEXT NOT NULL, -- 'sealed', or 'sent' if its config names the topic and it has sent a message
    PRIMARY KEY (fact, service, topic)
);

-- How far each piece of long work has come.
CREATE TABLE millrace_marks (
    name        TEXT NOT NULL,
    value       INTEGER NOT NULL,
    PRIMARY KEY (name)
);
INSERT INTO millrace_marks (name, value) SELECT name, next_at FROM millrace_turns
    WHERE name = 'erasure' OR name LIKE 'correlations/%' OR name LIKE 'reconciled/%';
DELETE FROM millrace_turns WHERE name IN (SELECT name FROM millrace_marks) OR name LIKE 'inbox-cleaned-to/%';

-- No index has a lease's end, so that a claim changes no index.
ALTER TABLE millrace_queue ADD COLUMN leased_until INTEGER;
-- With msg_id, the row of the history that has this row's metadata and payload.
ALTER TABLE millrace_queue ADD COLUMN log_id INTEGER;
-- The rows of an outbox take turns by topic.
ALTER TABLE millrace_queue ADD COLUMN turn INTEGER;
CREATE INDEX millrace_queue_turn ON millrace_queue (turn, id) WHERE turn IS NOT NULL;
-- An earlier release would misread those columns. Without this name its claims fail.
ALTER TABLE millrace_queue RENAME COLUMN expiries TO takeovers;

-- A number lets a subscriber tell what it misses, and prev is that of the message before of its key.
-- The index of keys now finds the last message of a key.
ALTER TABLE millrace_queue ADD COLUMN number INTEGER;
ALTER TABLE millrace_queue ADD COLUMN prev INTEGER;
ALTER TABLE millrace_history ADD COLUMN number INTEGER;
ALTER TABLE millrace_history ADD COLUMN prev INTEGER;
CREATE INDEX millrace_history_number ON millrace_history (number) WHERE number IS NOT NULL;
DROP INDEX millrace_history_key;
CREATE INDEX millrace_history_key ON millrace_history (msg_key, topic, service, sent_at, id) WHERE msg_key IS NOT NULL;

-- A handler's row names its tenant by a hash. A gate has its handler's limits, and each instance's share of them.
ALTER TABLE millrace_queue ADD COLUMN tenant INTEGER;
ALTER TABLE millrace_gates ADD COLUMN shares BLOB;
ALTER TABLE millrace_gates ADD COLUMN max_running INTEGER NOT NULL DEFAULT 0;
ALTER TABLE millrace_gates ADD COLUMN tenant_running INTEGER NOT NULL DEFAULT 0;
ALTER TABLE millrace_gates ADD COLUMN tenant_rate TEXT;

-- Which numbers were sent, up to 1024 in a row.
CREATE TABLE millrace_receipts (
    first_number INTEGER NOT NULL,
    last_number INTEGER NOT NULL,
    first_at    INTEGER NOT NULL,
    sent_at     INTEGER NOT NULL,
    service     TEXT NOT NULL,
    address     INTEGER NOT NULL, -- a hash of the topic or exchange in the broker
    routing_key BLOB NOT NULL,
    PRIMARY KEY (first_number)
);
CREATE INDEX millrace_receipts_sent ON millrace_receipts (service, address, sent_at);

-- Which numbers each subscription has got, and the additions that wait to be folded in.
CREATE TABLE millrace_ledgers (
    queue       TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    asked_at    INTEGER NOT NULL,
    state       BLOB NOT NULL,
    PRIMARY KEY (queue)
);
CREATE TABLE millrace_ledger_notes (
    id          INTEGER PRIMARY KEY,
    queue       TEXT NOT NULL,
    note        BLOB NOT NULL
);
CREATE INDEX millrace_ledger_notes_queue ON millrace_ledger_notes (queue);

-- If set, the payload is so large that it has stayed in the row of the queue that has the same id.
ALTER TABLE millrace_history ADD COLUMN large_size INTEGER;

-- A long run: when it began, until when it needs no attention, and how far it has come. And when an operator cancelled the message.
ALTER TABLE millrace_queue ADD COLUMN started_at INTEGER;
ALTER TABLE millrace_queue ADD COLUMN busy_until INTEGER;
ALTER TABLE millrace_queue ADD COLUMN progress BLOB;
ALTER TABLE millrace_queue ADD COLUMN cancelled_at INTEGER;

-- The inbox moves to narrow records. A subscriber is one handler of one topic.
CREATE TABLE millrace_inbox_subscribers (
    id          INTEGER NOT NULL UNIQUE,
    service     TEXT NOT NULL,
    handler     TEXT NOT NULL,
    topic       TEXT NOT NULL,
    PRIMARY KEY (service, handler, topic)
) WITHOUT ROWID;
CREATE TABLE millrace_inbox_records (
    handled_at  INTEGER NOT NULL,
    subscriber  INTEGER NOT NULL,
    packed_id   BLOB NOT NULL, -- 16 bytes for a UUID. Any other id of 16 bytes or more has a zero added.
    digest      BLOB, -- of the message, so that a second message with its id is noticed
    outcome     TEXT, -- NULL if it was handled
    attempts    BLOB,
    PRIMARY KEY (packed_id, subscriber)
) WITHOUT ROWID;
INSERT INTO millrace_inbox_subscribers (id, service, handler, topic)
    SELECT ROW_NUMBER() OVER (ORDER BY service, handler, topic), service, handler, topic
    FROM (SELECT DISTINCT service, handler, topic FROM millrace_inbox) names;
INSERT INTO millrace_inbox_records (handled_at, subscriber, outcome, attempts, packed_id)
    SELECT handled_at, n.id, NULLIF(outcome, 'handled'), attempts, CASE WHEN LENGTH(old_id) < 16 THEN old_id
        WHEN LENGTH(old_id) = 36 AND CAST(old_id AS TEXT) LIKE '________-____-____-____-____________'
            AND lower(hex(unhex(old_id, '-'))) = replace(old_id, '-', '') AND LENGTH(unhex(old_id, '-')) = 16
        THEN unhex(old_id, '-') ELSE unhex(hex(old_id) || '00') END
    FROM millrace_inbox o JOIN millrace_inbox_subscribers n ON n.service = o.service AND n.handler = o.handler AND n.topic = o.topic;
CREATE INDEX millrace_inbox_records_age ON millrace_inbox_records (subscriber, handled_at);
DROP TABLE millrace_inbox;

-- The requests of each service, and the answers that have come.
CREATE TABLE millrace_answers (
    msg_id      BLOB NOT NULL,
    topic       TEXT NOT NULL,
    service     TEXT NOT NULL,
    state       TEXT NOT NULL, -- 'awaited', 'came' or 'erased'
    sealed      INTEGER NOT NULL,
    key_digest  BLOB, -- by which an erasure finds the row
    digest      BLOB, -- of the request, so that another one with its id is refused
    metadata    BLOB,
    payload     BLOB,
    updated_at  INTEGER NOT NULL,
    PRIMARY KEY (msg_id, topic, service)
);
CREATE INDEX millrace_answers_age ON millrace_answers (service, updated_at);
