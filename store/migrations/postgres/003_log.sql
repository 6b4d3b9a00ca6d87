-- An earlier release must neither read nor write the inbox from here on. This waits for its open transactions.
ALTER TABLE millrace_inbox RENAME COLUMN msg_id TO old_id;
-- Nor may it start a clean-up, which would delete history that a waiting message needs.
ALTER TABLE millrace_turns RENAME COLUMN chore TO name;

-- A renamed handler's name in the code, and when the handler last got a message that had no id of its own.
ALTER TABLE millrace_subscriptions ADD COLUMN renamed text COLLATE "C";
ALTER TABLE millrace_subscriptions ADD COLUMN no_id_at bigint;

-- The last tick that an operator fired.
ALTER TABLE millrace_schedules ADD COLUMN last_fired bigint;

-- What decided a prepared message, and the checks that had failed until then.
ALTER TABLE millrace_decisions ADD COLUMN decided_by text;
ALTER TABLE millrace_decisions ADD COLUMN attempts bytea;

-- Work outside a transaction that one instance is doing now.
CREATE TABLE millrace_claims (
    id          bigint NOT NULL, -- a hash of the work's name
    token       bigint NOT NULL,
    ends_at     bigint NOT NULL,
    PRIMARY KEY (id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- What each service does with a topic.
CREATE TABLE millrace_topics (
    service     text COLLATE "C" NOT NULL,
    topic       text COLLATE "C" NOT NULL,
    fact        text COLLATE "C" NOT NULL, -- 'sealed', or 'sent' if its config names the topic and it has sent a message
    PRIMARY KEY (fact, service, topic)
);

-- How far each piece of long work has come.
CREATE TABLE millrace_marks (
    name        text COLLATE "C" NOT NULL,
    value       bigint NOT NULL,
    PRIMARY KEY (name)
);
INSERT INTO millrace_marks (name, value) SELECT name, next_at FROM millrace_turns
    WHERE name = 'erasure' OR name LIKE 'correlations/%' OR name LIKE 'reconciled/%';
DELETE FROM millrace_turns WHERE name IN (SELECT name FROM millrace_marks) OR name LIKE 'inbox-cleaned-to/%';

-- No index has a lease's end, so that a claim changes no index. That needs free space in each page.
ALTER TABLE millrace_queue SET (fillfactor = 50);
-- The token moves next to it, because the WAL has all of a row that lies between two changed columns.
ALTER TABLE millrace_queue RENAME COLUMN lease TO old_lease;
ALTER TABLE millrace_queue ADD COLUMN lease bigint NOT NULL DEFAULT 0, ADD COLUMN leased_until bigint;
UPDATE millrace_queue SET lease = old_lease WHERE old_lease <> 0;
ALTER TABLE millrace_queue DROP COLUMN old_lease;
-- With msg_id, the row of the history that has this row's metadata and payload.
ALTER TABLE millrace_queue ADD COLUMN log_id bigint;
-- The rows of an outbox take turns by topic.
ALTER TABLE millrace_queue ADD COLUMN turn bigint;
CREATE INDEX millrace_queue_turn ON millrace_queue (turn, (id + 0)) WHERE turn IS NOT NULL;
-- An earlier release would misread those columns. Without this name its claims fail.
ALTER TABLE millrace_queue RENAME COLUMN expiries TO takeovers;

-- Beside an old snapshot, a lane's record moves to a new version each time that the lane becomes free. A holder of 0 means none.
ALTER TABLE millrace_holders ADD COLUMN version bigint NOT NULL DEFAULT 0,
    ADD COLUMN low bigint, -- no row of the lane has a lower id, or will commit with one
    ADD COLUMN next_low bigint, ADD COLUMN next_after bigint, -- the next value of low, and the transaction that noted it
    ADD COLUMN home oid, -- this table, because the ids of a copy may start again
    DROP CONSTRAINT millrace_holders_pkey, ADD PRIMARY KEY (lane, version);

-- A number lets a subscriber tell what it misses, and prev is that of the message before of its key.
-- The index of keys now finds the last message of a key.
ALTER TABLE millrace_queue ADD COLUMN number bigint, ADD COLUMN prev bigint;
ALTER TABLE millrace_history ADD COLUMN number bigint, ADD COLUMN prev bigint;
CREATE INDEX millrace_history_number ON millrace_history (number) WHERE number IS NOT NULL;
DROP INDEX millrace_history_key;
CREATE INDEX millrace_history_key ON millrace_history (msg_key, topic, service, sent_at, id) WHERE msg_key IS NOT NULL;

-- A handler's row names its tenant by a hash. A gate has its handler's limits, and each instance's share of them.
ALTER TABLE millrace_queue ADD COLUMN tenant bigint;
ALTER TABLE millrace_gates ADD COLUMN shares bytea;
ALTER TABLE millrace_gates ADD COLUMN max_running bigint NOT NULL DEFAULT 0;
ALTER TABLE millrace_gates ADD COLUMN tenant_running bigint NOT NULL DEFAULT 0;
ALTER TABLE millrace_gates ADD COLUMN tenant_rate text;

-- Which numbers were sent, up to 1024 in a row.
CREATE TABLE millrace_receipts (
    first_number bigint NOT NULL,
    last_number bigint NOT NULL,
    first_at    bigint NOT NULL,
    sent_at     bigint NOT NULL,
    service     text COLLATE "C" NOT NULL,
    address     bigint NOT NULL, -- a hash of the topic or exchange in the broker
    routing_key bytea NOT NULL,
    PRIMARY KEY (first_number)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
CREATE INDEX millrace_receipts_sent ON millrace_receipts (service, address, sent_at);

-- Which numbers each subscription has got, and the additions that wait to be folded in.
CREATE TABLE millrace_ledgers (
    queue       text COLLATE "C" NOT NULL,
    created_at  bigint NOT NULL,
    asked_at    bigint NOT NULL,
    state       bytea NOT NULL,
    PRIMARY KEY (queue)
);
CREATE TABLE millrace_ledger_notes (
    id          bigint GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY,
    queue       text COLLATE "C" NOT NULL,
    note        bytea NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);
CREATE INDEX millrace_ledger_notes_queue ON millrace_ledger_notes (queue);

-- If set, the payload is so large that it has stayed in the row of the queue that has the same id.
ALTER TABLE millrace_history ADD COLUMN large_size bigint;

-- A long run: when it began, until when it needs no attention, and how far it has come. And when an operator cancelled the message.
ALTER TABLE millrace_queue ADD COLUMN started_at bigint, ADD COLUMN busy_until bigint, ADD COLUMN progress bytea, ADD COLUMN cancelled_at bigint;

-- The inbox moves to narrow records. A subscriber is one handler of one topic.
-- This is one statement, so that a tool which goes on after an error cannot drop records that it has not copied.
-- Its semicolons begin their lines, because tools split a script at those that end a line.
DO $$ BEGIN
CREATE TABLE millrace_inbox_subscribers (
    id          integer NOT NULL UNIQUE,
    service     text COLLATE "C" NOT NULL,
    handler     text COLLATE "C" NOT NULL,
    topic       text COLLATE "C" NOT NULL,
    PRIMARY KEY (service, handler, topic)
)
; CREATE TABLE millrace_inbox_records (
    handled_at  bigint NOT NULL,
    subscriber  integer NOT NULL,
    packed_id   bytea NOT NULL, -- 16 bytes for a UUID. Any other id of 16 bytes or more has a zero added.
    digest      bytea, -- of the message, so that a second message with its id is noticed
    outcome     text, -- NULL if it was handled
    attempts    bytea
)
; INSERT INTO millrace_inbox_subscribers (id, service, handler, topic)
    SELECT CASE WHEN COUNT(*) OVER (PARTITION BY hashed) = 1 THEN hashed ELSE -CAST(ROW_NUMBER() OVER (ORDER BY service, handler, topic) AS bigint) END, service, handler, topic
    FROM (SELECT ('x' || left(encode(sha256(convert_to(service || ' ' || handler || ' ' || topic, 'UTF8')), 'hex'), 8))::bit(32)::bigint >> 1 AS hashed,
        service, handler, topic FROM (SELECT DISTINCT service, handler, topic FROM millrace_inbox) names) numbered
; INSERT INTO millrace_inbox_records (handled_at, subscriber, outcome, attempts, packed_id)
    SELECT handled_at, n.id, NULLIF(outcome, 'handled'), attempts, CASE WHEN length(old_id) < 16 THEN old_id
        WHEN old_id LIKE '________-____-____-____-____________' AND length(btrim(old_id, '0123456789abcdef-')) = 0
            AND length(replace(encode(old_id, 'escape'), '-', '')) = 32
        THEN decode(replace(encode(old_id, 'escape'), '-', ''), 'hex') ELSE old_id || decode('00', 'hex') END
    FROM millrace_inbox o JOIN millrace_inbox_subscribers n ON n.service = o.service AND n.handler = o.handler AND n.topic = o.topic
; ALTER TABLE millrace_inbox_records ADD PRIMARY KEY (packed_id, subscriber)
; CREATE INDEX millrace_inbox_records_age ON millrace_inbox_records (((subscriber::bigint << 32) + (handled_at >> 22)))
; DROP TABLE millrace_inbox
; END $$;

-- The requests of each service, and the answers that have come.
CREATE TABLE millrace_answers (
    msg_id      bytea NOT NULL,
    topic       text COLLATE "C" NOT NULL,
    service     text COLLATE "C" NOT NULL,
    state       text NOT NULL, -- 'awaited', 'came' or 'erased'
    sealed      integer NOT NULL,
    key_digest  bytea, -- by which an erasure finds the row
    digest      bytea, -- of the request, so that another one with its id is refused
    metadata    bytea,
    payload     bytea,
    updated_at  bigint NOT NULL,
    PRIMARY KEY (msg_id, topic, service)
);
CREATE INDEX millrace_answers_age ON millrace_answers (service, updated_at);
