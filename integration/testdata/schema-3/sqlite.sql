-- Written by TestDumpsOpenWholeAndDrain with -update. Do not edit.

-- Times are microseconds since 1970 by the database's clock. What users wrote is stored as bytes.

CREATE TABLE millrace_migrations (
    version     INTEGER NOT NULL,
    PRIMARY KEY (version)
);

-- Every waiting message: outboxes, handlers' queues, prepared messages, compensations.
CREATE TABLE millrace_queue (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    queue       TEXT NOT NULL,
    due_at      INTEGER NOT NULL, -- when it may be claimed, or when its lease ends
    ready_at    INTEGER NOT NULL, -- when it first became due
    created_at  INTEGER NOT NULL,
    lease       INTEGER NOT NULL DEFAULT 0, -- 0 never claimed, -1 given back, else the holder's token
    crashes     INTEGER NOT NULL DEFAULT 0,
    lane        INTEGER, -- a hash of queue, topic and key, for rows that keep an order
    size        INTEGER NOT NULL,
    reason      TEXT, -- why it was put off
    attempts    BLOB,
    topic       TEXT NOT NULL,
    msg_id      BLOB NOT NULL,
    msg_key     BLOB,
    cause_id    BLOB,
    metadata    BLOB NOT NULL,
    payload     BLOB NOT NULL
);
CREATE INDEX millrace_queue_due ON millrace_queue (queue, due_at, id);
CREATE INDEX millrace_queue_lane ON millrace_queue (lane, id) WHERE lane IS NOT NULL;
CREATE INDEX millrace_queue_msg ON millrace_queue (msg_id);

-- Whose turn it is in each lane: a queue row, or minus the id of a poison entry.
CREATE TABLE millrace_holders (
    lane        INTEGER NOT NULL,
    queue       TEXT NOT NULL,
    holder      INTEGER NOT NULL,
    PRIMARY KEY (lane)
);

CREATE TABLE millrace_subscriptions (
    queue       TEXT NOT NULL,
    service     TEXT NOT NULL,
    handler     TEXT NOT NULL,
    topic       TEXT NOT NULL,
    ordered     INTEGER NOT NULL,
    recorded    INTEGER NOT NULL, -- whether the handler writes to the inbox
    compensates INTEGER NOT NULL DEFAULT 0,
    tags        BLOB NOT NULL,
    transport   TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    PRIMARY KEY (queue)
);
CREATE INDEX millrace_subscriptions_topic ON millrace_subscriptions (topic);

CREATE TABLE millrace_pauses (
    queue       TEXT NOT NULL,
    since       INTEGER NOT NULL,
    PRIMARY KEY (queue)
);

-- Outbox rows that the transport has taken.
CREATE TABLE millrace_history (
    service     TEXT NOT NULL,
    sent_at     INTEGER NOT NULL,
    id          INTEGER NOT NULL,
    created_at  INTEGER NOT NULL,
    attempts    BLOB,
    topic       TEXT NOT NULL,
    msg_id      BLOB NOT NULL,
    msg_key     BLOB,
    cause_id    BLOB,
    metadata    BLOB NOT NULL,
    payload     BLOB NOT NULL,
    PRIMARY KEY (service, sent_at, id)
);
CREATE INDEX millrace_history_msg ON millrace_history (msg_id);
CREATE INDEX millrace_history_key ON millrace_history (msg_key) WHERE msg_key IS NOT NULL;
CREATE INDEX millrace_history_cause ON millrace_history (cause_id) WHERE cause_id IS NOT NULL;

CREATE TABLE millrace_inbox (
    msg_id      BLOB NOT NULL,
    service     TEXT NOT NULL,
    handler     TEXT NOT NULL,
    topic       TEXT NOT NULL,
    outcome     TEXT NOT NULL,
    handled_at  INTEGER NOT NULL,
    attempts    BLOB,
    PRIMARY KEY (msg_id, service, handler, topic)
);
CREATE INDEX millrace_inbox_age ON millrace_inbox (service, handled_at);

CREATE TABLE millrace_poison (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    service     TEXT NOT NULL,
    handler     TEXT NOT NULL, -- empty for a message that was never sent
    state       TEXT NOT NULL,
    reason      TEXT NOT NULL,
    topic       TEXT NOT NULL,
    msg_id      BLOB NOT NULL,
    msg_key     BLOB NOT NULL,
    lane        INTEGER, -- set when it holds its key
    size        INTEGER NOT NULL,
    digest      BLOB NOT NULL,
    error       BLOB NOT NULL,
    created_at  INTEGER NOT NULL,
    resolved_at INTEGER
);
CREATE INDEX millrace_poison_state ON millrace_poison (service, state, id);
CREATE INDEX millrace_poison_msg ON millrace_poison (msg_id);
CREATE INDEX millrace_poison_key ON millrace_poison (msg_key);
CREATE INDEX millrace_poison_age ON millrace_poison (service, resolved_at);

-- The body of a poison entry, in pieces that fit any packet.
CREATE TABLE millrace_poison_parts (
    poison_id   INTEGER NOT NULL,
    part        TEXT NOT NULL,
    seq         INTEGER NOT NULL,
    data        BLOB NOT NULL,
    PRIMARY KEY (poison_id, part, seq)
);

-- What became of each prepared message.
CREATE TABLE millrace_decisions (
    msg_id      BLOB NOT NULL,
    service     TEXT NOT NULL,
    topic       TEXT NOT NULL,
    decision    TEXT NOT NULL,
    decided_at  INTEGER,
    PRIMARY KEY (msg_id, service, topic)
);
CREATE INDEX millrace_decisions_age ON millrace_decisions (service, decided_at);

-- Whether the work behind a prepared message was done in this database.
CREATE TABLE millrace_barriers (
    msg_id      BLOB NOT NULL,
    service     TEXT NOT NULL,
    topic       TEXT NOT NULL,
    decision    TEXT NOT NULL,
    created_at  INTEGER NOT NULL,
    PRIMARY KEY (msg_id, service, topic)
);
CREATE INDEX millrace_barriers_age ON millrace_barriers (service, created_at);

-- When each periodic chore is next due, so that one instance does it.
CREATE TABLE millrace_turns (
    chore       TEXT NOT NULL,
    next_at     INTEGER NOT NULL,
    PRIMARY KEY (chore)
);

-- What operators changed. An action has one row, and one more for each message that it touched.
CREATE TABLE millrace_audit (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    service     TEXT NOT NULL,
    action_id   INTEGER NOT NULL, -- 0, or the action that this message belongs to
    created_at  INTEGER NOT NULL,
    actor       BLOB NOT NULL,
    action      TEXT NOT NULL,
    target      BLOB NOT NULL,
    messages    INTEGER NOT NULL,
    topic       TEXT,
    msg_id      BLOB
);
CREATE INDEX millrace_audit_list ON millrace_audit (service, action_id, id);
CREATE INDEX millrace_audit_age ON millrace_audit (service, created_at);
CREATE INDEX millrace_audit_msg ON millrace_audit (msg_id);

-- Trouble that is going on, so that it is announced once.
CREATE TABLE millrace_incidents (
    service     TEXT NOT NULL,
    kind        TEXT NOT NULL,
    subject     TEXT NOT NULL,
    announced   INTEGER NOT NULL,
    since       INTEGER NOT NULL,
    seen_at     INTEGER NOT NULL,
    newest_at   INTEGER NOT NULL, -- of its poison entries
    PRIMARY KEY (service, kind, subject)
);

INSERT INTO millrace_migrations (version) VALUES (1);
-- When each handler may next start a message, over all instances.
CREATE TABLE millrace_gates (
    queue       TEXT NOT NULL,
    next_start  INTEGER NOT NULL DEFAULT 0, -- the earliest start that the rate limit allows
    open_since  INTEGER, -- set while the breaker is open
    next_probe  INTEGER,
    error       BLOB, -- the last failure that the breaker saw
    rate        TEXT, -- the configured limit, such as 20/s, for operators to see
    failures    INTEGER NOT NULL DEFAULT 0, -- how many open the breaker, or 0
    stock_topic TEXT, -- set for a handler on a stock router, which has no subscription
    PRIMARY KEY (queue)
);

-- Handlers that an instance cannot subscribe to the transport.
CREATE TABLE millrace_disconnects (
    queue       TEXT NOT NULL,
    seen_at     INTEGER NOT NULL,
    error       BLOB NOT NULL,
    PRIMARY KEY (queue)
);

-- One row for each cron schedule. Moving next_tick and publishing that tick are one transaction.
CREATE TABLE millrace_schedules (
    service     TEXT NOT NULL,
    name        TEXT NOT NULL,
    topic       TEXT NOT NULL,
    expression  BLOB NOT NULL,
    catch_up_all    INTEGER NOT NULL,
    catch_up_within INTEGER NOT NULL,
    digest      INTEGER NOT NULL, -- of the four columns above
    next_tick   INTEGER NOT NULL,
    last_tick   INTEGER,
    retry_at    INTEGER, -- set while next_tick waits after a failure
    paused_at   INTEGER,
    paused_by   BLOB,
    fire_tick   INTEGER, -- a tick that an operator has asked for
    error       BLOB NOT NULL,
    PRIMARY KEY (service, name)
);

-- The heartbeat of each instance.
CREATE TABLE millrace_instances (
    service     TEXT NOT NULL,
    id          TEXT NOT NULL,
    host        BLOB NOT NULL,
    pid         INTEGER NOT NULL,
    version     BLOB NOT NULL,
    started_at  INTEGER NOT NULL,
    seen_at     INTEGER NOT NULL,
    roles       BLOB NOT NULL, -- JSON: what it runs, and when it stopped running each
    PRIMARY KEY (service, id)
);

-- What the handler's queue in the broker is bound to. NULL until that is known.
ALTER TABLE millrace_subscriptions ADD COLUMN binding BLOB;

-- How often a row's lease has run out, and why the row last waited without using an attempt.
ALTER TABLE millrace_queue ADD COLUMN expiries INTEGER NOT NULL DEFAULT 0;
ALTER TABLE millrace_queue ADD COLUMN last_wait BLOB;

-- The instances of sagas, and what their participants have done and undone.
CREATE TABLE millrace_sagas (
    service     TEXT NOT NULL,
    saga        TEXT NOT NULL,
    id          BLOB NOT NULL,
    status      TEXT NOT NULL,
    version     INTEGER NOT NULL, -- of the state
    state       BLOB NOT NULL,
    progress    BLOB NOT NULL, -- steps, timers and the last messages
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    ended_at    INTEGER,
    PRIMARY KEY (service, saga, id)
);
CREATE INDEX millrace_sagas_list ON millrace_sagas (service, saga, status, updated_at, id);
CREATE INDEX millrace_sagas_age ON millrace_sagas (service, ended_at) WHERE ended_at IS NOT NULL;

-- Who paused a queue, and when a message was prepared. The first release leaves both NULL.
ALTER TABLE millrace_pauses ADD COLUMN actor BLOB;
ALTER TABLE millrace_decisions ADD COLUMN prepared_at INTEGER;

-- The replays and discards that operators have started.
CREATE TABLE millrace_jobs (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    service     TEXT NOT NULL,
    action      TEXT NOT NULL,
    actor       BLOB NOT NULL,
    target      BLOB NOT NULL,
    state       TEXT NOT NULL,
    stopped_by  BLOB,
    rate        REAL NOT NULL,
    matched     INTEGER NOT NULL,
    done        INTEGER NOT NULL DEFAULT 0,
    skipped     INTEGER NOT NULL DEFAULT 0,
    audit_id    INTEGER NOT NULL DEFAULT 0,
    created_at  INTEGER NOT NULL,
    next_at     INTEGER NOT NULL, -- the earliest time for the next batch
    takeover_at INTEGER, -- when any process may take it, or NULL once nothing is left to do
    ended_at    INTEGER,
    problems    BLOB,
    fates       BLOB, -- what became of the messages, once that is final
    entries     BLOB NOT NULL
);
CREATE INDEX millrace_jobs_due ON millrace_jobs (service, takeover_at);
CREATE INDEX millrace_jobs_age ON millrace_jobs (service, ended_at);

-- The job that resolved a poison entry.
ALTER TABLE millrace_poison ADD COLUMN job_id INTEGER;
CREATE INDEX millrace_poison_job ON millrace_poison (job_id) WHERE job_id IS NOT NULL;

-- An index of the history by correlation id. Clean-up fills it.
CREATE TABLE millrace_correlations (
    correlation BLOB NOT NULL,
    service     TEXT NOT NULL,
    sent_at     INTEGER NOT NULL,
    msg_id      BLOB NOT NULL,
    PRIMARY KEY (correlation, service, sent_at, msg_id)
);
CREATE INDEX millrace_correlations_age ON millrace_correlations (service, sent_at);

-- Handlers whose first registration asked for a backfill.
CREATE TABLE millrace_backfills (
    queue       TEXT NOT NULL,
    phase       TEXT NOT NULL,
    started_at  INTEGER NOT NULL,
    since_at    INTEGER NOT NULL,
    until_at    INTEGER,
    read_at     INTEGER NOT NULL, -- with read_id, the last row of the history that it is done with
    read_id     INTEGER NOT NULL DEFAULT 0,
    copied      INTEGER NOT NULL DEFAULT 0,
    error       BLOB,
    PRIMARY KEY (queue)
);

INSERT INTO millrace_migrations (version) VALUES (2);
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

INSERT INTO millrace_migrations (version) VALUES (3);
INSERT INTO millrace_queue VALUES (17, 'outbox/bank', 1799046711796000, 1799046711796000, 1799043111795000, 0, 0, NULL, 215, NULL, NULL, 'card.charged', X'6c617465', NULL, NULL, X'4018f77c2dad624a4231323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31373a6d696c6c726163655f646561646c696e6533303a323032372d30312d30345430373a31323a35312e3738323130373233395a31383a6d696c6c726163655f756e6f726465726564313a31', X'ff4d525302026b310b849c7302a5cf7b812d4e5440ff80b1fb9b84249cbf336c3df294bb6ee59b84ccf20c57e7af4ef4681f90d70886a003477fde8cc5b0f2023fb5', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (22, 'handler/bank/card', 1799046711854000, 1799046711854000, 1799043111853000, 0, 0, NULL, 306, 'timer', NULL, 'saga.bank.card', X'30316132646635332d356261642d373934632d386261652d643131643330663438343161', NULL, X'30316132646635332d356238642d373164302d383531312d623332653435393963653930', X'4018f77c2db1a5d83e31323a636175736174696f6e5f696433363a30316132646635332d356238642d373164302d383531312d62333265343539396365393031343a636f7272656c6174696f6e5f696433363a30316132646635332d356234332d376261612d616439662d34616331363461643965323531383a6d696c6c726163655f736167615f63616c6c38303a69643d41266e616d653d646561646c696e652b6f662b617070726f76616c26746f6b656e3d30316132646635332d356235372d376330612d383263302d65333530623262356161663926756e646f3d3031393a6d696c6c726163655f736167615f6576656e74353a74696d6572', X'', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (23, 'handler/bank/cash', 1799046711858000, 1799046711858000, 1799043111857000, 0, 0, NULL, 307, 'timer', NULL, 'saga.bank.cash', X'30316132646635332d356262312d373166342d613232362d616332323036386163623933', NULL, X'30316132646635332d356239352d376162312d623835352d623331343636663735336336', X'4018f77c2db1db882031323a636175736174696f6e5f696433363a30316132646635332d356239352d376162312d623835352d62333134363666373533633631343a636f7272656c6174696f6e5f696433363a30316132646635332d356234362d373436372d383562352d64396333326330343662623831383a6d696c6c726163655f736167615f63616c6c38303a69643d41266e616d653d646561646c696e652b6f662b617070726f76616c26746f6b656e3d30316132646635332d356236382d373035362d386131322d37633763636265343139626126756e646f3d3031393a6d696c6c726163655f736167615f6576656e74353a74696d6572', X'', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (28, 'sent/shop', 4613485061539323904, 1799043111915000, 1799043111915000, 2, 0, NULL, 262218, NULL, NULL, 'order.paid', X'', NULL, NULL, X'', unhex(hex(zeroblob(262144)) || '6c61726765'), 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (34, 'handler/shop/ledger', 9223372036854775807, 1799043111954000, 1799043111954000, 0, 0, 8758257911791809003, 93, NULL, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'', X'', 0, NULL, NULL, 27, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (35, 'handler/shop/ledger', 1799046711997000, 1799043111954000, 1799043111954000, -1, 0, 1342919749368926255, 89, 'retry', X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31313a35312e3939363032343138365a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a317d5d', 'order.paid', X'7265747279', X'62', NULL, X'', X'', 0, NULL, NULL, 29, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (37, 'handler/shop/mail', 1799043112059000, 1799043112059000, 1799043112059000, 0, 0, NULL, 78, NULL, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'', X'', 0, NULL, NULL, 36, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (39, 'prepared/shop', 1799046712109000, 1799046712109000, 1799043112108000, 0, 0, NULL, 101, NULL, NULL, 'order.paid', X'7072657061726564', NULL, NULL, X'4018f77c2dc0c7cce031383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff7072657061726564', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (40, 'outbox/shop', 1799046712119000, 1799046712119000, 1799043112118000, 0, 0, NULL, 99, NULL, NULL, 'order.paid', X'64656c61796564', NULL, NULL, X'4018f77c2dc170b56431383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff64656c61796564', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (41, 'outbox/shop', 1799043112121000, 1799043112121000, 1799043112121000, 0, 0, 7143818504551638055, 93, NULL, NULL, 'order.paid', X'70656e64696e67', X'61', NULL, X'4018f77c2dc198f4f431323a6d696c6c726163655f6b6579313a61343a6e6f7465393a6e61c3af76652000ff', X'00ff70656e64696e67', 0, NULL, NULL, NULL, 7619273034520592385, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_holders VALUES (1342919749368926255, 'handler/shop/ledger', 35);
INSERT INTO millrace_holders VALUES (8758257911791809003, 'handler/shop/ledger', -5);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/books', 'bank', 'books', 'card.charged', 0, 1, 0, X'', 'sql', 1799043111702000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/report', 'bank', 'report', 'hour.closed', 0, 1, 0, X'', 'sql', 1799043111706000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card', 'bank', 'card', 'saga.bank.card', 0, 1, 0, X'', 'sql', 1799043111709000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card.card.given', 'bank', 'card.card.given', 'card.given', 0, 1, 0, X'', 'sql', 1799043111713000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card-hold', 'bank', 'card-hold', 'card.hold', 0, 1, 0, X'', 'sql', 1799043111716000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card-hold.undo', 'bank', 'card-hold.undo', 'card.release', 0, 1, 0, X'', 'sql', 1799043111720000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash', 'bank', 'cash', 'saga.bank.cash', 0, 1, 0, X'', 'sql', 1799043111722000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash.cash.given', 'bank', 'cash.cash.given', 'cash.given', 0, 1, 0, X'', 'sql', 1799043111723000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash-hold', 'bank', 'cash-hold', 'cash.hold', 0, 1, 0, X'', 'sql', 1799043111725000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash-hold.undo', 'bank', 'cash-hold.undo', 'cash.release', 0, 1, 0, X'', 'sql', 1799043111728000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/ledger', 'shop', 'ledger', 'order.paid', 1, 1, 0, X'', 'sql', 1799043111890000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/mail', 'shop', 'mail', 'order.shipped', 0, 1, 0, X'', 'sql', 1799043111898000, NULL, '', NULL);
INSERT INTO millrace_pauses VALUES ('handler/shop/mail', 1799043111902000, X'6f70657261746f72');
INSERT INTO millrace_history VALUES ('bank', 1799043111757000, 1, 1799043111747000, NULL, 'card.given', X'30316132646635332d356234332d376261612d616439662d346163313634616439653235', NULL, NULL, X'4018f77c2dab571c7f31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'ff4d525302026b31e7635b070b0c2515adfc54cddeae1661ac88a76e41c11154c27e5d08d18b60271fe0f9904fe54bbdefff15034f04d5eee1bd8c454b8dac450c5067df640aeabebc318b0f3c34b711ca309e91fdf5', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1799043111757000, 2, 1799043111752000, NULL, 'cash.given', X'30316132646635332d356234362d373436372d383562352d643963333263303436626238', NULL, NULL, X'4018f77c2dab7d72d031323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'7b224f72646572223a2241222c2252656365697074223a22227d', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1799043111774000, 6, 1799043111766000, NULL, 'card.charged', X'7365616c6564', NULL, NULL, X'4018f77c2dac0cbfa131323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'ff4d525302026b31c0f5c039e6de0dbc50275f0ffe27bc323dd123785d28772ece9bbf3c5f16cb8a8ccfa16de9120acb654380a0e2cd6f07919493b6ad53769dce6d8cc7', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1799043111774000, 7, 1799043111767000, NULL, 'card.hold', X'30316132646635332d356235372d376334302d393662352d303735373165646164653532', NULL, X'30316132646635332d356234332d376261612d616439662d346163313634616439653235', X'4018f77c2dac88c8e731323a636175736174696f6e5f696433363a30316132646635332d356234332d376261612d616439662d34616331363461643965323531323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132646635332d356234332d376261612d616439662d34616331363461643965323531383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636172642d686f6c6426746f6b656e3d30316132646635332d356235372d376330612d383263302d65333530623262356161663926756e646f3d3032323a6d696c6c726163655f736167615f7265706c795f746f31343a736167612e62616e6b2e63617264', X'ff4d525302026b318874391b15a5a6026835630689f415f0befce09dc722c9a427bdb768909321f927602fc5c7dfaa5b8e3c398580e31fce8e5387c3ed9432112e8e6c05c04400567a8cf52a813b2318795bc3595ac8', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1799043111791000, 12, 1799043111780000, NULL, 'card.charged', X'64726f70706564', NULL, NULL, X'4018f77c2dac7fedfa31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'ff4d525302026b31ff85831107795c81440171b7c16cf32ac5c1bf750a4812204e2e8e70975ba047e2b32c12255d038625799219a9cadf4e7f2ae679f4c454002fd0de9cd0', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1799043111791000, 13, 1799043111784000, NULL, 'cash.hold', X'30316132646635332d356236382d373038352d623065662d616337376339636138636235', NULL, X'30316132646635332d356234362d373436372d383562352d643963333263303436626238', X'4018f77c2dad80d00f31323a636175736174696f6e5f696433363a30316132646635332d356234362d373436372d383562352d64396333326330343662623831323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132646635332d356234362d373436372d383562352d64396333326330343662623831383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636173682d686f6c6426746f6b656e3d30316132646635332d356236382d373035362d386131322d37633763636265343139626126756e646f3d3032323a6d696c6c726163655f736167615f7265706c795f746f31343a736167612e62616e6b2e63617368', X'7b224f72646572223a2241222c2252656365697074223a22227d', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1799043111824000, 18, 1799043111821000, NULL, 'saga.bank.card', X'30316132646635332d356238642d373164302d383531312d623332653435393963653930', NULL, X'30316132646635332d356235372d376334302d393662352d303735373165646164653532', X'4018f77c2dafb676dd31323a636175736174696f6e5f696433363a30316132646635332d356235372d376334302d393662352d30373537316564616465353231323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132646635332d356234332d376261612d616439662d34616331363461643965323531383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636172642d686f6c6426746f6b656e3d30316132646635332d356235372d376330612d383263302d65333530623262356161663926756e646f3d3031393a6d696c6c726163655f736167615f6576656e74343a646f6e65', X'ff4d525302026b3122120d86028737e9fbaae08d497ac2a9b51ea0a8ac2eab74db9862818b87ad0cfe808751bb45e7277a678bb25a1e30cf08f94803e890ac4c466fa0493033abbc6d06bcdbb959916184b2eaefe711dd3c81', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1799043111842000, 20, 1799043111830000, NULL, 'saga.bank.cash', X'30316132646635332d356239352d376162312d623835352d623331343636663735336336', NULL, X'30316132646635332d356236382d373038352d623065662d616337376339636138636235', X'4018f77c2db039ae0831323a636175736174696f6e5f696433363a30316132646635332d356236382d373038352d623065662d61633737633963613863623531323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132646635332d356234362d373436372d383562352d64396333326330343662623831383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636173682d686f6c6426746f6b656e3d30316132646635332d356236382d373035362d386131322d37633763636265343139626126756e646f3d3031393a6d696c6c726163655f736167615f6576656e74343a646f6e65', X'7b224f72646572223a2241222c2252656365697074223a22522d41227d', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1799043111936000, 25, 1799043111908000, NULL, 'order.paid', X'646973636172646564', NULL, NULL, X'4018f77c2db4e2eba6343a6e6f7465393a6e61c3af76652000ff', X'00ff646973636172646564', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1799043111936000, 28, 1799043111915000, NULL, 'order.paid', X'6c61726765', NULL, NULL, X'4018f77c2db5574843343a6e6f7465393a6e61c3af76652000ff', X'', NULL, NULL, 262218);
INSERT INTO millrace_history VALUES ('shop', 1799043111954000, 24, 1799043111907000, NULL, 'order.paid', X'646f6e65', X'61', NULL, X'4018f77c2db4d9182f31323a6d696c6c726163655f6b6579313a61343a6e6f7465393a6e61c3af76652000ff', X'00ff646f6e65', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1799043111954000, 26, 1799043111909000, NULL, 'order.paid', X'64656164', X'6b00ff', NULL, X'4018f77c2db4ef82e431323a6d696c6c726163655f6b6579333a6b00ff343a6e6f7465393a6e61c3af76652000ff', X'00ff64656164', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1799043111954000, 27, 1799043111911000, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'4018f77c2db51f5aa031323a6d696c6c726163655f6b6579333a6b00ff343a6e6f7465393a6e61c3af76652000ff', X'00ff626568696e64', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1799043111954000, 29, 1799043111923000, NULL, 'order.paid', X'7265747279', X'62', NULL, X'4018f77c2db5cbe64a31323a6d696c6c726163655f6b6579313a62343a6e6f7465393a6e61c3af76652000ff', X'00ff7265747279', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1799043112059000, 36, 1799043112052000, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'4018f77c2dbd826489343a6e6f7465393a6e61c3af76652000ff', X'00ff706175736564', NULL, NULL, NULL);
INSERT INTO millrace_poison VALUES (1, 'bank', 'books', 'open', 'failed', 'card.charged', X'7365616c6564', X'', NULL, 68, X'6ec395bb2bad2a542570215b59f5a9d8206a1265f5e97cfabd5259fec3905eff', X'746865206c656467657220686173206120627567', 1799043111819000, NULL, NULL);
INSERT INTO millrace_poison VALUES (2, 'bank', 'books', 'discarded', 'failed', 'card.charged', X'64726f70706564', X'', NULL, 69, X'242ff2c9f774b735927caa0c45f7e0049b2960c07c82c114a92658227eca1a63', X'746865206c656467657220686173206120627567', 1799043111848000, 1799043111876000, 1);
INSERT INTO millrace_poison VALUES (3, 'shop', 'ledger', 'discarded', 'failed', 'order.paid', X'646973636172646564', X'', NULL, 11, X'49a8dfe84500c121b4e29e0510e2987cbe7842c7dc654562c6ade7757a54cbd6', X'746865206c656467657220686173206120627567', 1799043111971000, 1799043112033000, NULL);
INSERT INTO millrace_poison VALUES (4, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'6c61726765', X'', NULL, 262149, X'b6a393785aeabfbd67de1684ab15134d0b050f829fa9c39f87765bcda062eef8', X'746865206c656467657220686173206120627567', 1799043111980000, NULL, NULL);
INSERT INTO millrace_poison VALUES (5, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'64656164', X'6b00ff', 8758257911791809003, 6, X'e0d2a3b1d7e33f065361589297018f767a2d31ca2af9fb60c8a80bd45e5ac559', X'746865206c656467657220686173206120627567', 1799043111993000, NULL, NULL);
INSERT INTO millrace_poison_parts VALUES (1, 'id', 0, X'7365616c6564');
INSERT INTO millrace_poison_parts VALUES (1, 'metadata', 0, X'4018f77c2dac0cbfa131323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e');
INSERT INTO millrace_poison_parts VALUES (1, 'payload', 0, X'ff4d525302026b31c0f5c039e6de0dbc50275f0ffe27bc323dd123785d28772ece9bbf3c5f16cb8a8ccfa16de9120acb654380a0e2cd6f07919493b6ad53769dce6d8cc7');
INSERT INTO millrace_poison_parts VALUES (1, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31313a35312e3831323534323032315a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (2, 'id', 0, X'64726f70706564');
INSERT INTO millrace_poison_parts VALUES (2, 'metadata', 0, X'4018f77c2dac7fedfa31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e');
INSERT INTO millrace_poison_parts VALUES (2, 'payload', 0, X'ff4d525302026b31ff85831107795c81440171b7c16cf32ac5c1bf750a4812204e2e8e70975ba047e2b32c12255d038625799219a9cadf4e7f2ae679f4c454002fd0de9cd0');
INSERT INTO millrace_poison_parts VALUES (2, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31313a35312e38343339303132345a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (3, 'id', 0, X'646973636172646564');
INSERT INTO millrace_poison_parts VALUES (3, 'metadata', 0, X'4018f77c2db4e2eba6343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (3, 'payload', 0, X'00ff646973636172646564');
INSERT INTO millrace_poison_parts VALUES (3, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31313a35312e3937303537393133335a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (4, 'id', 0, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (4, 'metadata', 0, X'4018f77c2db5574843343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (4, 'payload', 0, unhex(hex(zeroblob(262144)) || ''));
INSERT INTO millrace_poison_parts VALUES (4, 'payload', 1, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (4, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31313a35312e3937363931393934335a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (5, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31313a35312e3939323637333131335a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (5, 'id', 0, X'64656164');
INSERT INTO millrace_poison_parts VALUES (5, 'metadata', 0, X'4018f77c2db4ef82e431323a6d696c6c726163655f6b6579333a6b00ff343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (5, 'payload', 0, X'00ff64656164');
INSERT INTO millrace_decisions VALUES (X'726f6c6c6564206261636b', 'shop', 'order.paid', 'rolled_back', 1799043112103000, 1799043112102000, 'program', NULL);
INSERT INTO millrace_decisions VALUES (X'7072657061726564', 'shop', 'order.paid', 'unknown', NULL, 1799043112107000, NULL, NULL);
INSERT INTO millrace_barriers VALUES (X'7072657061726564', 'shop', 'order.paid', 'committed', 1799043112116000);
INSERT INTO millrace_turns VALUES ('clean/bank', 1799043141750000);
INSERT INTO millrace_turns VALUES ('clean/shop', 1799043141934000);
INSERT INTO millrace_audit VALUES (1, 'bank', 0, 1799043111745000, X'6f70657261746f72', 'pause', X'7363686564756c6520686f75726c79', 0, NULL, NULL);
INSERT INTO millrace_audit VALUES (2, 'bank', 0, 1799043111876000, X'6f70657261746f72', 'discard', X'656e74726965732032', 1, NULL, NULL);
INSERT INTO millrace_audit VALUES (3, 'bank', 2, 1799043111876000, X'6f70657261746f72', 'discard', X'656e74726965732032', 1, 'card.charged', X'64726f70706564');
INSERT INTO millrace_audit VALUES (4, 'bank', 0, 1799043111879000, X'6f70657261746f72', 'erase', X'746865206d65737361676573206f66206f6e65206b6579', 1, NULL, NULL);
INSERT INTO millrace_audit VALUES (5, 'bank', 4, 1799043111879000, X'6f70657261746f72', 'erase', X'746865206d65737361676573206f66206f6e65206b6579', 1, 'card.charged', X'657261736564');
INSERT INTO millrace_audit VALUES (6, 'shop', 0, 1799043111902000, X'6f70657261746f72', 'pause', X'68616e646c6572206d61696c', 0, NULL, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/books', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/report', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/card', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/card.card.given', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/card-hold', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/card-hold.undo', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/cash', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/cash.cash.given', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/cash-hold', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/cash-hold.undo', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/shop/ledger', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/shop/mail', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_schedules VALUES ('bank', 'hourly', 'hour.closed', X'30202a202a202a202a', 1, 0, 9027281528883190082, 1799046000000000, NULL, NULL, 1799043111745000, X'6f70657261746f72', NULL, X'', NULL);
INSERT INTO millrace_instances VALUES ('bank', '01a2df53-5b3c-7191-88d1-fa54b613f127', X'766d', 7903, X'', 1799043111740108, 1799043111888000, X'7b2268616e646c65722f62616e6b2f626f6f6b73223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c2268616e646c65722f62616e6b2f63617264223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c2268616e646c65722f62616e6b2f636172642d686f6c64223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c2268616e646c65722f62616e6b2f636172642d686f6c642e756e646f223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c2268616e646c65722f62616e6b2f636172642e636172642e676976656e223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c2268616e646c65722f62616e6b2f63617368223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c2268616e646c65722f62616e6b2f636173682d686f6c64223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c2268616e646c65722f62616e6b2f636173682d686f6c642e756e646f223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c2268616e646c65722f62616e6b2f636173682e636173682e676976656e223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c2268616e646c65722f62616e6b2f7265706f7274223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c226f7574626f782f62616e6b223a22323032372d30312d30345430363a31313a35312e38383732373933315a222c227363686564756c652f62616e6b2f686f75726c792f37643437353862386430383731393432223a22323032372d30312d30345430363a31313a35312e38383732373933315a227d');
INSERT INTO millrace_instances VALUES ('shop', '01a2df53-5bde-7963-ac64-47ffd7f17322', X'766d', 7903, X'', 1799043111902621, 1799043112041000, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032372d30312d30345430363a31313a35322e3034303139373137345a222c2268616e646c65722f73686f702f6d61696c223a22323032372d30312d30345430363a31313a35322e3034303139373137345a222c226f7574626f782f73686f70223a22323032372d30312d30345430363a31313a35322e3034303139373137345a227d');
INSERT INTO millrace_instances VALUES ('shop', '01a2df53-5c6f-75f2-bd88-561cc14b4b73', X'766d', 7903, X'', 1799043112047395, 1799043112101000, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032372d30312d30345430363a31313a35322e3039373334323431325a222c2268616e646c65722f73686f702f6d61696c223a22323032372d30312d30345430363a31313a35322e3039373334323431325a222c226f7574626f782f73686f70223a22323032372d30312d30345430363a31313a35322e3039373334323431325a227d');
INSERT INTO millrace_sagas VALUES ('bank', 'card', X'41', 'running', 1, X'ff4d525302026b3134660f6e6ce1f0dc7466689b936cec65f26f1de89b623536d3738a6f88d52c47871d21608724a86084f52362984a6550ce51506aa0ccdeaac937dd6fa221e6dba1ad45c5fd4f8ead071e41f4bfcb', X'7b22746f6b656e223a2230316132646635332d356235372d376330612d383263302d653335306232623561616639222c227365616c65645f737461727473223a222f30315355774943617a46324357414e65477761782f306b616b64692f47634d674f4956353769766f415279666a556f55584d4459686e70384f734f772f764f576958576b726c636c466577334a597061677362766f53305074436e4d3070746d684b53716d4c4f7178514341306c356461686c5930656f36456b6c34526f414a5330632b6e2b697477382b5943696e68384a476a506a66222c227374657073223a5b7b226e616d65223a22636172642d686f6c64222c22737461747573223a22646f6e65222c227761735f646f6e65223a747275657d2c7b226e616d65223a22617070726f76616c222c22737461747573223a2272756e6e696e67222c2277616974223a747275657d5d2c2274696d657273223a7b22646561646c696e65206f6620617070726f76616c223a7b226d6573736167655f6964223a2230316132646635332d356261642d373934632d386261652d643131643330663438343161222c226475655f6174223a22323032372d30312d30345430373a31313a35312e3835335a227d7d2c22636f7272656c6174696f6e223a2230316132646635332d356234332d376261612d616439662d346163313634616439653235222c226d65737361676573223a5b7b226174223a22323032372d30312d30345430363a31313a35312e3736375a222c22746f706963223a22636172642e676976656e222c226964223a2230316132646635332d356234332d376261612d616439662d346163313634616439653235222c226e6f7465223a227374617274227d2c7b226174223a22323032372d30312d30345430363a31313a35312e3736375a222c22746f706963223a22636172642e686f6c64222c226964223a2230316132646635332d356235372d376334302d393662352d303735373165646164653532222c226e6f7465223a2273656e742074686520636f6d6d616e64206f6620636172642d686f6c64227d2c7b226174223a22323032372d30312d30345430363a31313a35312e3835335a222c22746f706963223a22736167612e62616e6b2e63617264222c226964223a2230316132646635332d356238642d373164302d383531312d623332653435393963653930222c226e6f7465223a22636172642d686f6c6420697320646f6e65227d5d7d', 1799043111767000, 1799043111853000, NULL);
INSERT INTO millrace_sagas VALUES ('bank', 'cash', X'41', 'running', 1, X'7b224f72646572223a2241222c2252656365697074223a22227d', X'7b22746f6b656e223a2230316132646635332d356236382d373035362d386131322d376337636362653431396261222c22737461727473223a7b22636173682e636173682e676976656e223a223066303264626633623535656262653838343931656635613630646662356433227d2c227374657073223a5b7b226e616d65223a22636173682d686f6c64222c22737461747573223a22646f6e65222c227761735f646f6e65223a747275657d2c7b226e616d65223a22617070726f76616c222c22737461747573223a2272756e6e696e67222c2277616974223a747275657d5d2c2274696d657273223a7b22646561646c696e65206f6620617070726f76616c223a7b226d6573736167655f6964223a2230316132646635332d356262312d373166342d613232362d616332323036386163623933222c226475655f6174223a22323032372d30312d30345430373a31313a35312e3835365a227d7d2c22636f7272656c6174696f6e223a2230316132646635332d356234362d373436372d383562352d643963333263303436626238222c226d65737361676573223a5b7b226174223a22323032372d30312d30345430363a31313a35312e3738345a222c22746f706963223a22636173682e676976656e222c226964223a2230316132646635332d356234362d373436372d383562352d643963333263303436626238222c226e6f7465223a227374617274227d2c7b226174223a22323032372d30312d30345430363a31313a35312e3738345a222c22746f706963223a22636173682e686f6c64222c226964223a2230316132646635332d356236382d373038352d623065662d616337376339636138636235222c226e6f7465223a2273656e742074686520636f6d6d616e64206f6620636173682d686f6c64227d2c7b226174223a22323032372d30312d30345430363a31313a35312e3835365a222c22746f706963223a22736167612e62616e6b2e63617368222c226964223a2230316132646635332d356239352d376162312d623835352d623331343636663735336336222c226e6f7465223a22636173682d686f6c6420697320646f6e65227d5d7d', 1799043111783000, 1799043111859000, NULL);
INSERT INTO millrace_sagas VALUES ('bank', 'guard/card-hold', X'30316132646635332d356235372d376330612d383263302d653335306232623561616639', 'done', 1, X'ff4d525302026b3129d685b1536786ef9aa2ae2542823e29889cac67ac19ac96c6f34a785a43ced45ca7162428974dad50aa194ce589e8227a1bb2d47ee4825a40554d0db61c250282f5587f2030c5a0e111142a6c12254ea146c2393a00a4bb06a6c5e12ce9951646d1afac29be23dad022e8f7f18af6e1fe0ac96d2d357be78549564e291800a4d4c14bb546cf4327db0cb2d45235a42ddddaf9d2476a14fa00', X'7b7d', 1799043111821000, 1799043111821000, 1799043111821000);
INSERT INTO millrace_sagas VALUES ('bank', 'guard/cash-hold', X'30316132646635332d356236382d373035362d386131322d376337636362653431396261', 'done', 1, X'7b226d65746164617461223a7b22636f6e74656e745f74797065223a226170706c69636174696f6e2f6a736f6e227d2c227061796c6f6164223a2265794a50636d526c63694936496b45694c434a535a574e6c61584230496a6f6955693142496e303d227d', X'7b7d', 1799043111829000, 1799043111830000, 1799043111830000);
INSERT INTO millrace_jobs VALUES (1, 'bank', 'discard', X'6f70657261746f72', X'656e74726965732032', 'finished', NULL, 0, 1, 1, 0, 2, 1799043111872000, 1799043111876000, 1799043111876000, 1799043111876000, X'6e756c6c', X'6e756c6c', X'04');
INSERT INTO millrace_topics VALUES ('bank', 'card.charged', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.given', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.hold', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.release', 'sealed');
INSERT INTO millrace_marks VALUES ('expired/bank', 1798438311752000);
INSERT INTO millrace_marks VALUES ('erasure', 1);
INSERT INTO millrace_marks VALUES ('correlations/bank', 1799043081828000);
INSERT INTO millrace_marks VALUES ('expired/shop', 1798438311934000);
INSERT INTO millrace_marks VALUES ('correlations/shop', 1799043081992000);
INSERT INTO millrace_inbox_subscribers VALUES (1152836816, 'bank', 'books', 'card.charged');
INSERT INTO millrace_inbox_subscribers VALUES (1143674483, 'bank', 'card', 'saga.bank.card');
INSERT INTO millrace_inbox_subscribers VALUES (756110624, 'bank', 'card-hold', 'card.hold');
INSERT INTO millrace_inbox_subscribers VALUES (1869746991, 'bank', 'card-hold.undo', 'card.release');
INSERT INTO millrace_inbox_subscribers VALUES (354958755, 'bank', 'card.card.given', 'card.given');
INSERT INTO millrace_inbox_subscribers VALUES (793627863, 'bank', 'cash', 'saga.bank.cash');
INSERT INTO millrace_inbox_subscribers VALUES (1680934962, 'bank', 'cash-hold', 'cash.hold');
INSERT INTO millrace_inbox_subscribers VALUES (1257351398, 'bank', 'cash-hold.undo', 'cash.release');
INSERT INTO millrace_inbox_subscribers VALUES (74898709, 'bank', 'cash.cash.given', 'cash.given');
INSERT INTO millrace_inbox_subscribers VALUES (398699610, 'bank', 'report', 'hour.closed');
INSERT INTO millrace_inbox_subscribers VALUES (344744078, 'shop', 'ledger', 'order.paid');
INSERT INTO millrace_inbox_subscribers VALUES (867282790, 'shop', 'mail', 'order.shipped');
INSERT INTO millrace_inbox_records VALUES (1799043111767000, 354958755, X'01a2df535b437baaad9f4ac164ad9e25', X'd011e0d128a27345e3b0c44298fc1c14e96ad1ff0cd0cf1e6b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043111783000, 74898709, X'01a2df535b46746785b5d9c32c046bb8', X'94c9a4132549832e', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043111820000, 756110624, X'01a2df535b577c4096b507571edade52', X'cb40bc119a05684ae3b0c44298fc1c14867881448a92b0e56b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043111829000, 1680934962, X'01a2df535b687085b0efac77c9ca8cb5', X'1b1be1de04e15978', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043111851000, 1143674483, X'01a2df535b8d71d08511b32e4599ce90', X'43dea36ad7adedcae3b0c44298fc1c1446c05ec7227965a36b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043111856000, 793627863, X'01a2df535b957ab1b855b31466f753c6', X'c22b0bea9fabe280', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043112033000, 344744078, X'646973636172646564', X'67c4fe65758567da', 'discarded', NULL);
INSERT INTO millrace_inbox_records VALUES (1799043111984000, 344744078, X'646f6e65', X'f60f0e0d5bafa473ca978112ca1bbdca', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043111876000, 1152836816, X'64726f70706564', X'64265bdcb1a89490', 'discarded', NULL);
INSERT INTO millrace_inbox_records VALUES (1799043111802000, 1152836816, X'657261736564', NULL, NULL, NULL);
