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

INSERT INTO millrace_migrations (version) VALUES (3);
INSERT INTO millrace_queue VALUES (17, 'outbox/bank', 1798920900202000, 1798920900202000, 1798917300201000, 0, 0, NULL, 215, NULL, NULL, 'card.charged', X'6c617465', NULL, NULL, X'4018f709c0e29173c831323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31373a6d696c6c726163655f646561646c696e6533303a323032372d30312d30325432303a31363a30302e3139373335393435325a31383a6d696c6c726163655f756e6f726465726564313a31', X'ff4d525302026b313b9108096f49fc4190e9e0eb2977885b8c3207420ee4e90471399d12d7124af78c6991d297d49b25f42cc9e86679900a1b5ebb82b74bd479504c', 0, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (22, 'handler/bank/card', 1798920900218000, 1798920900218000, 1798917300217000, 0, 0, NULL, 307, 'timer', NULL, 'saga.bank.card', X'30316132643764332d396666392d376134362d393132652d303461653136383962633535', NULL, X'30316132643764332d396665642d376339372d613038382d613732393263393533306131', X'4018f709c0e3c77c7b31323a636175736174696f6e5f696433363a30316132643764332d396665642d376339372d613038382d61373239326339353330613131343a636f7272656c6174696f6e5f696433363a30316132643764332d396664342d376361322d393434342d36643961333139633462356131383a6d696c6c726163655f736167615f63616c6c38303a69643d41266e616d653d646561646c696e652b6f662b617070726f76616c26746f6b656e3d30316132643764332d396665302d373038302d383638352d38653764633735653935663926756e646f3d3031393a6d696c6c726163655f736167615f6576656e74353a74696d6572', X'', 0, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (23, 'handler/bank/cash', 1798920900225000, 1798920900225000, 1798917300224000, 0, 0, NULL, 307, 'timer', NULL, 'saga.bank.cash', X'30316132643764332d613030302d373031652d383031632d646332616433396261306538', NULL, X'30316132643764332d396666342d373333632d613731342d393535346633643836666361', X'4018f709c0e428234e31323a636175736174696f6e5f696433363a30316132643764332d396666342d373333632d613731342d39353534663364383666636131343a636f7272656c6174696f6e5f696433363a30316132643764332d396664382d373335662d383739342d31373862343931343761376331383a6d696c6c726163655f736167615f63616c6c38303a69643d41266e616d653d646561646c696e652b6f662b617070726f76616c26746f6b656e3d30316132643764332d396665342d373130322d386238652d66616331343861386437633826756e646f3d3031393a6d696c6c726163655f736167615f6576656e74353a74696d6572', X'', 0, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (31, 'handler/shop/ledger', 9223372036854775807, 1798917300264000, 1798917300264000, 0, 0, 8758257911791809003, 93, NULL, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'', X'', 0, NULL, NULL, 29, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (32, 'sent/shop', 4613484935727662904, 1798917300272000, 1798917300272000, 2, 0, NULL, 262218, NULL, NULL, 'order.paid', X'', NULL, NULL, X'', unhex(hex(zeroblob(262144)) || '6c61726765'), 0, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (35, 'handler/shop/ledger', 1798920900301000, 1798917300297000, 1798917300297000, -1, 0, 1342919749368926255, 89, 'retry', X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431393a31353a30302e3330303237373230345a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a317d5d', 'order.paid', X'7265747279', X'62', NULL, X'', X'', 0, NULL, NULL, 34, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (37, 'handler/shop/mail', 1798917300311000, 1798917300311000, 1798917300311000, 0, 0, NULL, 78, NULL, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'', X'', 0, NULL, NULL, 36, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (39, 'prepared/shop', 1798920900321000, 1798920900321000, 1798917300320000, 0, 0, NULL, 101, NULL, NULL, 'order.paid', X'7072657061726564', NULL, NULL, X'4018f709c0e9ebca2331383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff7072657061726564', 0, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (40, 'outbox/shop', 1798920900326000, 1798920900326000, 1798917300325000, 0, 0, NULL, 99, NULL, NULL, 'order.paid', X'64656c61796564', NULL, NULL, X'4018f709c0ea2efb2f31383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff64656c61796564', 0, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (41, 'outbox/shop', 1798917300327000, 1798917300327000, 1798917300327000, 0, 0, 7143818504551638055, 93, NULL, NULL, 'order.paid', X'70656e64696e67', X'61', NULL, X'4018f709c0ea4cef6631323a6d696c6c726163655f6b6579313a61343a6e6f7465393a6e61c3af76652000ff', X'00ff70656e64696e67', 0, NULL, NULL, NULL, 7619272586359035985, NULL, NULL);
INSERT INTO millrace_holders VALUES (1342919749368926255, 'handler/shop/ledger', 35);
INSERT INTO millrace_holders VALUES (8758257911791809003, 'handler/shop/ledger', -4);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/books', 'bank', 'books', 'card.charged', 0, 1, 0, X'', 'sql', 1798917300158000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/report', 'bank', 'report', 'hour.closed', 0, 1, 0, X'', 'sql', 1798917300160000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card', 'bank', 'card', 'saga.bank.card', 0, 1, 0, X'', 'sql', 1798917300163000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card.card.given', 'bank', 'card.card.given', 'card.given', 0, 1, 0, X'', 'sql', 1798917300166000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card-hold', 'bank', 'card-hold', 'card.hold', 0, 1, 0, X'', 'sql', 1798917300168000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card-hold.undo', 'bank', 'card-hold.undo', 'card.release', 0, 1, 0, X'', 'sql', 1798917300169000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash', 'bank', 'cash', 'saga.bank.cash', 0, 1, 0, X'', 'sql', 1798917300171000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash.cash.given', 'bank', 'cash.cash.given', 'cash.given', 0, 1, 0, X'', 'sql', 1798917300172000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash-hold', 'bank', 'cash-hold', 'cash.hold', 0, 1, 0, X'', 'sql', 1798917300174000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash-hold.undo', 'bank', 'cash-hold.undo', 'cash.release', 0, 1, 0, X'', 'sql', 1798917300175000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/ledger', 'shop', 'ledger', 'order.paid', 1, 1, 0, X'', 'sql', 1798917300236000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/mail', 'shop', 'mail', 'order.shipped', 0, 1, 0, X'', 'sql', 1798917300238000, NULL, '', NULL);
INSERT INTO millrace_pauses VALUES ('handler/shop/mail', 1798917300240000, X'6f70657261746f72');
INSERT INTO millrace_history VALUES ('bank', 1798917300185000, 1, 1798917300183000, NULL, 'card.given', X'30316132643764332d396664342d376361322d393434342d366439613331396334623561', NULL, NULL, X'4018f709c0e1959a9f31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'ff4d525302026b3183bdcd054fa3ad3569fbd1e65d467bd8be9f993ea4365b939a1fb02e05a6180fce1bf8a539001594b3db819e36f696682527c1db94d0aef8217464a19eb810d820daed7d7942af88407651952436', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1798917300188000, 3, 1798917300186000, NULL, 'cash.given', X'30316132643764332d396664382d373335662d383739342d313738623439313437613763', NULL, NULL, X'4018f709c0e1c9cde131323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'7b224f72646572223a2241222c2252656365697074223a22227d', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1798917300194000, 6, 1798917300192000, NULL, 'card.hold', X'30316132643764332d396665302d373062632d616330362d386363353961623065333565', NULL, X'30316132643764332d396664342d376361322d393434342d366439613331396334623561', X'4018f709c0e240b69031323a636175736174696f6e5f696433363a30316132643764332d396664342d376361322d393434342d36643961333139633462356131323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643764332d396664342d376361322d393434342d36643961333139633462356131383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636172642d686f6c6426746f6b656e3d30316132643764332d396665302d373038302d383638352d38653764633735653935663926756e646f3d3032323a6d696c6c726163655f736167615f7265706c795f746f31343a736167612e62616e6b2e63617264', X'ff4d525302026b31eafb7859810f173fb7b9893073be99b1f080716b7ab08b2a48f247414df2a07b488905c03b30f910673b78e69ec8220d6799c5b90bbb18dc1b63b149f33f5e9e54bbbb64e3ca20c2300920299297', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1798917300194000, 8, 1798917300192000, NULL, 'card.charged', X'7365616c6564', NULL, NULL, X'4018f709c0e220b93831323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'ff4d525302026b31b962123bb4a701286eb0536d35b32a9b2da65cfc17c8ad0da05854f1e07e3ba6158a9bc77ea7899e709e015cc87ffdbc5e844038ce07c1f46e7d9545', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1798917300198000, 12, 1798917300196000, NULL, 'cash.hold', X'30316132643764332d396665342d373132632d613831612d643434656430396232373030', NULL, X'30316132643764332d396664382d373335662d383739342d313738623439313437613763', X'4018f709c0e27e1e4331323a636175736174696f6e5f696433363a30316132643764332d396664382d373335662d383739342d31373862343931343761376331323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643764332d396664382d373335662d383739342d31373862343931343761376331383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636173682d686f6c6426746f6b656e3d30316132643764332d396665342d373130322d386238652d66616331343861386437633826756e646f3d3032323a6d696c6c726163655f736167615f7265706c795f746f31343a736167612e62616e6b2e63617368', X'7b224f72646572223a2241222c2252656365697074223a22227d', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1798917300198000, 14, 1798917300196000, NULL, 'card.charged', X'64726f70706564', NULL, NULL, X'4018f709c0e250ead031323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'ff4d525302026b3158a984b537e8978f873471224e41a0191cedf0c158e976024ee7e61fe1e7cf03008435f4494873706981571e94799c767e0cca7b1b83455901188ed6a8', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1798917300208000, 18, 1798917300205000, NULL, 'saga.bank.card', X'30316132643764332d396665642d376339372d613038382d613732393263393533306131', NULL, X'30316132643764332d396665302d373062632d616330362d386363353961623065333565', X'4018f709c0e312fa5731323a636175736174696f6e5f696433363a30316132643764332d396665302d373062632d616330362d38636335396162306533356531323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643764332d396664342d376361322d393434342d36643961333139633462356131383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636172642d686f6c6426746f6b656e3d30316132643764332d396665302d373038302d383638352d38653764633735653935663926756e646f3d3031393a6d696c6c726163655f736167615f6576656e74343a646f6e65', X'ff4d525302026b31158ee884c3750df894e4f5f0e8734559518f44877e792a903663bc41a31195e6445f59113dda5e64ec051cc79608928f48691e96e897449c1e3324c0381d70f34348a9fe1fc326f4df5f1631c8882643b8', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('bank', 1798917300215000, 20, 1798917300212000, NULL, 'saga.bank.cash', X'30316132643764332d396666342d373333632d613731342d393535346633643836666361', NULL, X'30316132643764332d396665342d373132632d613831612d643434656430396232373030', X'4018f709c0e3744fe031323a636175736174696f6e5f696433363a30316132643764332d396665342d373132632d613831612d64343465643039623237303031323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643764332d396664382d373335662d383739342d31373862343931343761376331383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636173682d686f6c6426746f6b656e3d30316132643764332d396665342d373130322d386238652d66616331343861386437633826756e646f3d3031393a6d696c6c726163655f736167615f6576656e74343a646f6e65', X'7b224f72646572223a2241222c2252656365697074223a22522d41227d', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1798917300243000, 25, 1798917300241000, NULL, 'order.paid', X'646973636172646564', NULL, NULL, X'4018f709c0e5374fe9343a6e6f7465393a6e61c3af76652000ff', X'00ff646973636172646564', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1798917300245000, 24, 1798917300241000, NULL, 'order.paid', X'646f6e65', X'61', NULL, X'4018f709c0e52acd3631323a6d696c6c726163655f6b6579313a61343a6e6f7465393a6e61c3af76652000ff', X'00ff646f6e65', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1798917300264000, 28, 1798917300261000, NULL, 'order.paid', X'64656164', X'6b00ff', NULL, X'4018f709c0e662d97c31323a6d696c6c726163655f6b6579333a6b00ff343a6e6f7465393a6e61c3af76652000ff', X'00ff64656164', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1798917300264000, 29, 1798917300262000, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'4018f709c0e66d2bdc31323a6d696c6c726163655f6b6579333a6b00ff343a6e6f7465393a6e61c3af76652000ff', X'00ff626568696e64', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1798917300275000, 32, 1798917300272000, NULL, 'order.paid', X'6c61726765', NULL, NULL, X'4018f709c0e70ea71d343a6e6f7465393a6e61c3af76652000ff', X'', NULL, NULL, 262218);
INSERT INTO millrace_history VALUES ('shop', 1798917300297000, 34, 1798917300293000, NULL, 'order.paid', X'7265747279', X'62', NULL, X'4018f709c0e8518e2d31323a6d696c6c726163655f6b6579313a62343a6e6f7465393a6e61c3af76652000ff', X'00ff7265747279', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES ('shop', 1798917300311000, 36, 1798917300309000, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'4018f709c0e9412b90343a6e6f7465393a6e61c3af76652000ff', X'00ff706175736564', NULL, NULL, NULL);
INSERT INTO millrace_poison VALUES (1, 'bank', 'books', 'open', 'failed', 'card.charged', X'7365616c6564', X'', NULL, 68, X'ccda1e43aca5450b4aa57c8cd064ca6c07d2917f31c5dc2b94cc261adce5b91c', X'746865206c656467657220686173206120627567', 1798917300216000, NULL, NULL);
INSERT INTO millrace_poison VALUES (2, 'bank', 'books', 'discarded', 'failed', 'card.charged', X'64726f70706564', X'', NULL, 69, X'd28d6a75f8621ff517eb3e727078f6d12893dfec2f4d46f640299c90111c6e93', X'746865206c656467657220686173206120627567', 1798917300221000, 1798917300231000, 1);
INSERT INTO millrace_poison VALUES (3, 'shop', 'ledger', 'discarded', 'failed', 'order.paid', X'646973636172646564', X'', NULL, 11, X'49a8dfe84500c121b4e29e0510e2987cbe7842c7dc654562c6ade7757a54cbd6', X'746865206c656467657220686173206120627567', 1798917300251000, 1798917300302000, NULL);
INSERT INTO millrace_poison VALUES (4, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'64656164', X'6b00ff', 8758257911791809003, 6, X'e0d2a3b1d7e33f065361589297018f767a2d31ca2af9fb60c8a80bd45e5ac559', X'746865206c656467657220686173206120627567', 1798917300267000, NULL, NULL);
INSERT INTO millrace_poison VALUES (5, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'6c61726765', X'', NULL, 262149, X'b6a393785aeabfbd67de1684ab15134d0b050f829fa9c39f87765bcda062eef8', X'746865206c656467657220686173206120627567', 1798917300280000, NULL, NULL);
INSERT INTO millrace_poison_parts VALUES (1, 'id', 0, X'7365616c6564');
INSERT INTO millrace_poison_parts VALUES (1, 'metadata', 0, X'4018f709c0e220b93831323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e');
INSERT INTO millrace_poison_parts VALUES (1, 'payload', 0, X'ff4d525302026b31b962123bb4a701286eb0536d35b32a9b2da65cfc17c8ad0da05854f1e07e3ba6158a9bc77ea7899e709e015cc87ffdbc5e844038ce07c1f46e7d9545');
INSERT INTO millrace_poison_parts VALUES (1, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431393a31353a30302e3231353237363236335a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (2, 'id', 0, X'64726f70706564');
INSERT INTO millrace_poison_parts VALUES (2, 'metadata', 0, X'4018f709c0e250ead031323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e');
INSERT INTO millrace_poison_parts VALUES (2, 'payload', 0, X'ff4d525302026b3158a984b537e8978f873471224e41a0191cedf0c158e976024ee7e61fe1e7cf03008435f4494873706981571e94799c767e0cca7b1b83455901188ed6a8');
INSERT INTO millrace_poison_parts VALUES (2, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431393a31353a30302e32323035323535345a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (3, 'id', 0, X'646973636172646564');
INSERT INTO millrace_poison_parts VALUES (3, 'metadata', 0, X'4018f709c0e5374fe9343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (3, 'payload', 0, X'00ff646973636172646564');
INSERT INTO millrace_poison_parts VALUES (3, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431393a31353a30302e3235313030383238345a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (4, 'payload', 0, X'00ff64656164');
INSERT INTO millrace_poison_parts VALUES (4, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431393a31353a30302e3236373633393431315a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (4, 'id', 0, X'64656164');
INSERT INTO millrace_poison_parts VALUES (4, 'metadata', 0, X'4018f709c0e662d97c31323a6d696c6c726163655f6b6579333a6b00ff343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (5, 'id', 0, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (5, 'metadata', 0, X'4018f709c0e70ea71d343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (5, 'payload', 0, unhex(hex(zeroblob(262144)) || ''));
INSERT INTO millrace_poison_parts VALUES (5, 'payload', 1, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (5, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431393a31353a30302e32383032303234395a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_decisions VALUES (X'726f6c6c6564206261636b', 'shop', 'order.paid', 'rolled_back', 1798917300318000, 1798917300317000);
INSERT INTO millrace_decisions VALUES (X'7072657061726564', 'shop', 'order.paid', 'unknown', NULL, 1798917300320000);
INSERT INTO millrace_barriers VALUES (X'7072657061726564', 'shop', 'order.paid', 'committed', 1798917300323000);
INSERT INTO millrace_turns VALUES ('clean/bank', 1798917330181000);
INSERT INTO millrace_turns VALUES ('clean/shop', 1798917330242000);
INSERT INTO millrace_audit VALUES (1, 'bank', 0, 1798917300179000, X'6f70657261746f72', 'pause', X'7363686564756c6520686f75726c79', 0, NULL, NULL);
INSERT INTO millrace_audit VALUES (2, 'bank', 0, 1798917300231000, X'6f70657261746f72', 'discard', X'656e74726965732032', 1, NULL, NULL);
INSERT INTO millrace_audit VALUES (3, 'bank', 2, 1798917300231000, X'6f70657261746f72', 'discard', X'656e74726965732032', 1, 'card.charged', X'64726f70706564');
INSERT INTO millrace_audit VALUES (4, 'bank', 0, 1798917300233000, X'6f70657261746f72', 'erase', X'746865206d65737361676573206f66206f6e65206b6579', 1, NULL, NULL);
INSERT INTO millrace_audit VALUES (5, 'bank', 4, 1798917300233000, X'6f70657261746f72', 'erase', X'746865206d65737361676573206f66206f6e65206b6579', 1, 'card.charged', X'657261736564');
INSERT INTO millrace_audit VALUES (6, 'shop', 0, 1798917300240000, X'6f70657261746f72', 'pause', X'68616e646c6572206d61696c', 0, NULL, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/books', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/report', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/card', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/card.card.given', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/card-hold', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/card-hold.undo', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/cash', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/cash.cash.given', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/cash-hold', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/bank/cash-hold.undo', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/shop/ledger', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/shop/mail', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_schedules VALUES ('bank', 'hourly', 'hour.closed', X'30202a202a202a202a', 1, 0, 9027281528883190082, 1798920000000000, NULL, NULL, 1798917300179000, X'6f70657261746f72', NULL, X'');
INSERT INTO millrace_instances VALUES ('bank', '01a2d7d3-9fd2-7365-993b-b2ad2c6b1554', X'766d', 8311, X'', 1798917300178228, 1798917300235000, X'7b2268616e646c65722f62616e6b2f626f6f6b73223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c2268616e646c65722f62616e6b2f63617264223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c2268616e646c65722f62616e6b2f636172642d686f6c64223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c2268616e646c65722f62616e6b2f636172642d686f6c642e756e646f223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c2268616e646c65722f62616e6b2f636172642e636172642e676976656e223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c2268616e646c65722f62616e6b2f63617368223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c2268616e646c65722f62616e6b2f636173682d686f6c64223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c2268616e646c65722f62616e6b2f636173682d686f6c642e756e646f223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c2268616e646c65722f62616e6b2f636173682e636173682e676976656e223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c2268616e646c65722f62616e6b2f7265706f7274223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c226f7574626f782f62616e6b223a22323032372d30312d30325431393a31353a30302e3233343031383331345a222c227363686564756c652f62616e6b2f686f75726c792f37643437353862386430383731393432223a22323032372d30312d30325431393a31353a30302e3233343031383331345a227d');
INSERT INTO millrace_instances VALUES ('shop', '01a2d7d3-a00f-785d-8f38-fd718554dd31', X'766d', 8311, X'', 1798917300239583, 1798917300303000, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032372d30312d30325431393a31353a30302e33303333383332355a222c2268616e646c65722f73686f702f6d61696c223a22323032372d30312d30325431393a31353a30302e33303333383332355a222c226f7574626f782f73686f70223a22323032372d30312d30325431393a31353a30302e33303333383332355a227d');
INSERT INTO millrace_instances VALUES ('shop', '01a2d7d3-a051-7a46-a54f-1ba18666d3cd', X'766d', 8311, X'', 1798917300305684, 1798917300317000, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032372d30312d30325431393a31353a30302e3331363934353634365a222c2268616e646c65722f73686f702f6d61696c223a22323032372d30312d30325431393a31353a30302e3331363934353634365a222c226f7574626f782f73686f70223a22323032372d30312d30325431393a31353a30302e3331363934353634365a227d');
INSERT INTO millrace_sagas VALUES ('bank', 'card', X'41', 'running', 1, X'ff4d525302026b319c705ae7190eee35dbdc297666b64509a01e2b80be5572045d7dfd7a2f19fbbe056e3a56077eb38ed591df223b5c6169dcaa18d5bc352679be80e771cc74149bb7309e2f957c8460df07b9669a41', X'7b22746f6b656e223a2230316132643764332d396665302d373038302d383638352d386537646337356539356639222c227365616c65645f737461727473223a222f30315355774943617a4862384a36353679456f7131436570335844744c456a504a3662664c45772b622b4472526349565a536a5974366e5079374d3976744f50645252726d6270307a46697732337172564f4944676e546e53352b625a4d516c4770514d4d43714d2f37486c536135394e4647323266304b7a4f4d78796d70325130474d577878637a462f763336592b416c69442b495a222c227374657073223a5b7b226e616d65223a22636172642d686f6c64222c22737461747573223a22646f6e65222c227761735f646f6e65223a747275657d2c7b226e616d65223a22617070726f76616c222c22737461747573223a2272756e6e696e67222c2277616974223a747275657d5d2c2274696d657273223a7b22646561646c696e65206f6620617070726f76616c223a7b226d6573736167655f6964223a2230316132643764332d396666392d376134362d393132652d303461653136383962633535222c226475655f6174223a22323032372d30312d30325432303a31353a30302e3231375a227d7d2c226d65737361676573223a5b7b226174223a22323032372d30312d30325431393a31353a30302e3139315a222c22746f706963223a22636172642e676976656e222c226964223a2230316132643764332d396664342d376361322d393434342d366439613331396334623561222c226e6f7465223a227374617274227d2c7b226174223a22323032372d30312d30325431393a31353a30302e3139315a222c22746f706963223a22636172642e686f6c64222c226964223a2230316132643764332d396665302d373062632d616330362d386363353961623065333565222c226e6f7465223a2273656e742074686520636f6d6d616e64206f6620636172642d686f6c64227d2c7b226174223a22323032372d30312d30325431393a31353a30302e3231375a222c22746f706963223a22736167612e62616e6b2e63617264222c226964223a2230316132643764332d396665642d376339372d613038382d613732393263393533306131222c226e6f7465223a22636172642d686f6c6420697320646f6e65227d5d7d', 1798917300191000, 1798917300217000, NULL);
INSERT INTO millrace_sagas VALUES ('bank', 'cash', X'41', 'running', 1, X'7b224f72646572223a2241222c2252656365697074223a22227d', X'7b22746f6b656e223a2230316132643764332d396665342d373130322d386238652d666163313438613864376338222c22737461727473223a7b22636173682e636173682e676976656e223a223066303264626633623535656262653838343931656635613630646662356433227d2c227374657073223a5b7b226e616d65223a22636173682d686f6c64222c22737461747573223a22646f6e65222c227761735f646f6e65223a747275657d2c7b226e616d65223a22617070726f76616c222c22737461747573223a2272756e6e696e67222c2277616974223a747275657d5d2c2274696d657273223a7b22646561646c696e65206f6620617070726f76616c223a7b226d6573736167655f6964223a2230316132643764332d613030302d373031652d383031632d646332616433396261306538222c226475655f6174223a22323032372d30312d30325432303a31353a30302e3232335a227d7d2c226d65737361676573223a5b7b226174223a22323032372d30312d30325431393a31353a30302e3139365a222c22746f706963223a22636173682e676976656e222c226964223a2230316132643764332d396664382d373335662d383739342d313738623439313437613763222c226e6f7465223a227374617274227d2c7b226174223a22323032372d30312d30325431393a31353a30302e3139365a222c22746f706963223a22636173682e686f6c64222c226964223a2230316132643764332d396665342d373132632d613831612d643434656430396232373030222c226e6f7465223a2273656e742074686520636f6d6d616e64206f6620636173682d686f6c64227d2c7b226174223a22323032372d30312d30325431393a31353a30302e3232335a222c22746f706963223a22736167612e62616e6b2e63617368222c226964223a2230316132643764332d396666342d373333632d613731342d393535346633643836666361222c226e6f7465223a22636173682d686f6c6420697320646f6e65227d5d7d', 1798917300195000, 1798917300224000, NULL);
INSERT INTO millrace_sagas VALUES ('bank', 'guard/card-hold', X'30316132643764332d396665302d373038302d383638352d386537646337356539356639', 'done', 1, X'ff4d525302026b31b31fa5879ce308495bd96636af6ce359a29c65f9df8a06dafb5a85d6a0f5877ea0883d5185022ce04380694dc272608a319d0e4fb99a3a308c5b2123310d226f0a53822c82680c6f6dba134da6b6cb65c2331420bea22de86509301957632c1742487b468d79ddea96b0cdad12bcb25c203e4e68b31f46e2675c868aacafab4555b1c0aa44982154a1cf1a51ea739e0209ece269ff68a06d34', X'7b7d', 1798917300205000, 1798917300205000, 1798917300205000);
INSERT INTO millrace_sagas VALUES ('bank', 'guard/cash-hold', X'30316132643764332d396665342d373130322d386238652d666163313438613864376338', 'done', 1, X'7b226d65746164617461223a7b22636f6e74656e745f74797065223a226170706c69636174696f6e2f6a736f6e227d2c227061796c6f6164223a2265794a50636d526c63694936496b45694c434a535a574e6c61584230496a6f6955693142496e303d227d', X'7b7d', 1798917300212000, 1798917300212000, 1798917300212000);
INSERT INTO millrace_jobs VALUES (1, 'bank', 'discard', X'6f70657261746f72', X'656e74726965732032', 'finished', NULL, 0, 1, 1, 0, 2, 1798917300230000, 1798917300231000, 1798917300231000, 1798917300231000, X'6e756c6c', X'6e756c6c', X'04');
INSERT INTO millrace_topics VALUES ('bank', 'card.charged', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.given', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.hold', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.release', 'sealed');
INSERT INTO millrace_marks VALUES ('expired/bank', 1798312500183000);
INSERT INTO millrace_marks VALUES ('erasure', 1);
INSERT INTO millrace_marks VALUES ('correlations/bank', 1798917270226000);
INSERT INTO millrace_marks VALUES ('expired/shop', 1798312500242000);
INSERT INTO millrace_marks VALUES ('correlations/shop', 1798917270249000);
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
INSERT INTO millrace_inbox_records VALUES (1798917300191000, 354958755, X'01a2d7d39fd47ca294446d9a319c4b5a', X'4f3846c62dce4cd0e3b0c44298fc1c14bfeddfbebbaa6b406b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798917300195000, 74898709, X'01a2d7d39fd8735f8794178b49147a7c', X'32e7bbb8c77d6a11', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798917300205000, 756110624, X'01a2d7d39fe070bcac068cc59ab0e35e', X'0e951bce7272beaae3b0c44298fc1c14cb4a655ee89082606b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798917300212000, 1680934962, X'01a2d7d39fe4712ca81ad44ed09b2700', X'55138c74e5585772', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798917300217000, 1143674483, X'01a2d7d39fed7c97a088a7292c9530a1', X'74a0adaa1a927805e3b0c44298fc1c14847e193bfc0f30096b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798917300223000, 793627863, X'01a2d7d39ff4733ca7149554f3d86fca', X'680c5d2eaf5e6a80', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798917300302000, 344744078, X'646973636172646564', X'67c4fe65758567da', 'discarded', NULL);
INSERT INTO millrace_inbox_records VALUES (1798917300250000, 344744078, X'646f6e65', X'f60f0e0d5bafa473ca978112ca1bbdca', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798917300231000, 1152836816, X'64726f70706564', X'353db6775a38bdd1', 'discarded', NULL);
INSERT INTO millrace_inbox_records VALUES (1798917300210000, 1152836816, X'657261736564', NULL, NULL, NULL);
