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
INSERT INTO millrace_queue VALUES (11, 'outbox/bank', 1798907701194000, 1798907701194000, 1798904101193000, 0, 0, NULL, 215, NULL, NULL, 'card.charged', X'6c617465', NULL, NULL, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31373a6d696c6c726163655f646561646c696e6533303a323032372d30312d30325431363a33363a30312e3138393936363933335a32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3138393933353332365a31383a6d696c6c726163655f756e6f726465726564313a31', X'ff4d525302026b31a371f8280d4fa6c18157eaa3b6e260768fd2000f2f970e1c7c8d013ab245b1d0b2c0ec527f6100b8bc86781dfe834891526a289550f60e13f1c9', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (22, 'handler/bank/cash', 1798907701243000, 1798907701243000, 1798904101242000, 0, 0, NULL, 307, 'timer', NULL, 'saga.bank.cash', X'30316132643730612d333937612d376435362d616364632d373064343338323835326663', NULL, X'30316132643730612d333936642d373835302d623533642d396333323633316465326232', X'31323a636175736174696f6e5f696433363a30316132643730612d333936642d373835302d623533642d39633332363331646532623231343a636f7272656c6174696f6e5f696433363a30316132643730612d333933332d376130312d613338372d32313633663832316163616132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3234323837353838345a31383a6d696c6c726163655f736167615f63616c6c38303a69643d41266e616d653d646561646c696e652b6f662b617070726f76616c26746f6b656e3d30316132643730612d333935632d373865332d613236622d37363134373864656161383726756e646f3d3031393a6d696c6c726163655f736167615f6576656e74353a74696d6572', X'', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (23, 'handler/bank/card', 1798907701246000, 1798907701246000, 1798904101245000, 0, 0, NULL, 307, 'timer', NULL, 'saga.bank.card', X'30316132643730612d333937642d376466362d616332382d623934616139333332663365', NULL, X'30316132643730612d333936612d376437332d623030392d616264626261353964653262', X'31323a636175736174696f6e5f696433363a30316132643730612d333936612d376437332d623030392d61626462626135396465326231343a636f7272656c6174696f6e5f696433363a30316132643730612d333933302d373731372d616262312d62613136336265643736383532313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3234353931363431315a31383a6d696c6c726163655f736167615f63616c6c38303a69643d41266e616d653d646561646c696e652b6f662b617070726f76616c26746f6b656e3d30316132643730612d333935332d373362332d396566352d66383432383138366261663026756e646f3d3031393a6d696c6c726163655f736167615f6576656e74353a74696d6572', X'', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (34, 'handler/shop/ledger', 9223372036854775807, 1798904101328000, 1798904101328000, 0, 0, 8758257911791809003, 93, NULL, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3330313035373330365a343a6e6f7465393a6e61c3af76652000ff', X'00ff626568696e64', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (35, 'handler/shop/ledger', 1798907701372000, 1798904101328000, 1798904101328000, -1, 0, 1342919749368926255, 89, 'retry', X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a33353a30312e3337303930303833355a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a317d5d', 'order.paid', X'7265747279', X'62', NULL, X'31323a6d696c6c726163655f6b6579313a6232313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3330343436333735385a343a6e6f7465393a6e61c3af76652000ff', X'00ff7265747279', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (37, 'handler/shop/mail', 1798904101410000, 1798904101410000, 1798904101410000, 0, 0, NULL, 78, NULL, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3430323237313936325a343a6e6f7465393a6e61c3af76652000ff', X'00ff706175736564', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (39, 'prepared/shop', 1798907701429000, 1798907701429000, 1798904101428000, 0, 0, NULL, 101, NULL, NULL, 'order.paid', X'7072657061726564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3432383234323736375a31383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff7072657061726564', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (40, 'outbox/shop', 1798907701430000, 1798907701430000, 1798904101429000, 0, 0, NULL, 99, NULL, NULL, 'order.paid', X'64656c61796564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3432393639363537325a31383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff64656c61796564', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (41, 'outbox/shop', 1798904101431000, 1798904101431000, 1798904101431000, 0, 0, 7143818504551638055, 93, NULL, NULL, 'order.paid', X'70656e64696e67', X'61', NULL, X'31323a6d696c6c726163655f6b6579313a6132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3433303632373536385a343a6e6f7465393a6e61c3af76652000ff', X'00ff70656e64696e67', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_holders VALUES (1342919749368926255, 'handler/shop/ledger', 35);
INSERT INTO millrace_holders VALUES (8758257911791809003, 'handler/shop/ledger', -5);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/books', 'bank', 'books', 'card.charged', 0, 1, 0, X'', 'sql', 1798904101130000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/report', 'bank', 'report', 'hour.closed', 0, 1, 0, X'', 'sql', 1798904101139000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card', 'bank', 'card', 'saga.bank.card', 0, 1, 0, X'', 'sql', 1798904101146000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card.card.given', 'bank', 'card.card.given', 'card.given', 0, 1, 0, X'', 'sql', 1798904101149000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card-hold', 'bank', 'card-hold', 'card.hold', 0, 1, 0, X'', 'sql', 1798904101151000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card-hold.undo', 'bank', 'card-hold.undo', 'card.release', 0, 1, 0, X'', 'sql', 1798904101153000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash', 'bank', 'cash', 'saga.bank.cash', 0, 1, 0, X'', 'sql', 1798904101155000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash.cash.given', 'bank', 'cash.cash.given', 'cash.given', 0, 1, 0, X'', 'sql', 1798904101156000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash-hold', 'bank', 'cash-hold', 'cash.hold', 0, 1, 0, X'', 'sql', 1798904101159000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash-hold.undo', 'bank', 'cash-hold.undo', 'cash.release', 0, 1, 0, X'', 'sql', 1798904101161000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/ledger', 'shop', 'ledger', 'order.paid', 1, 1, 0, X'', 'sql', 1798904101287000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/mail', 'shop', 'mail', 'order.shipped', 0, 1, 0, X'', 'sql', 1798904101292000, NULL, '', NULL);
INSERT INTO millrace_pauses VALUES ('handler/shop/mail', 1798904101296000, X'6f70657261746f72');
INSERT INTO millrace_history VALUES ('bank', 1798904101179000, 1, 1798904101170000, NULL, 'card.given', X'30316132643730612d333933302d373731372d616262312d626131363362656437363835', NULL, NULL, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3136383439343134375a', X'ff4d525302026b3121fcf7855f5851836008231bdc25b9ceb9adb52b5510728280d46e3383b732f8448fd3c82fb278133c22088402681d2a2ecf5fae184b48254217a24fb47788f485113263a14d6d7896e2d47ea6d7');
INSERT INTO millrace_history VALUES ('bank', 1798904101179000, 2, 1798904101173000, NULL, 'cash.given', X'30316132643730612d333933332d376130312d613338372d323136336638323161636161', NULL, NULL, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3137313636393737365a', X'7b224f72646572223a2241222c2252656365697074223a22227d');
INSERT INTO millrace_history VALUES ('bank', 1798904101183000, 6, 1798904101181000, NULL, 'card.charged', X'7365616c6564', NULL, NULL, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3137363332383636335a', X'ff4d525302026b31862360b02b2279e9cdeeba799dce9f6a0c6346f90e4e4db2d75b324f488375446b4d7bcb50ca8e1c67653b1f3f4d4921b2376dacebf7f615fc086e1e');
INSERT INTO millrace_history VALUES ('bank', 1798904101192000, 9, 1798904101189000, NULL, 'card.charged', X'64726f70706564', NULL, NULL, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3138323338313237375a', X'ff4d525302026b3124d51d58b20f029cd4c93267d47e6f27a90fd688cc05ec66c55f043ee10ba11748532190e6a05b6777b731c1bcf202fa36008863b22c38cabc032fa837');
INSERT INTO millrace_history VALUES ('bank', 1798904101206000, 12, 1798904101203000, NULL, 'card.hold', X'30316132643730612d333935332d373438382d626538662d316237383233633330666235', NULL, X'30316132643730612d333933302d373731372d616262312d626131363362656437363835', X'31323a636175736174696f6e5f696433363a30316132643730612d333933302d373731372d616262312d62613136336265643736383531323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643730612d333933302d373731372d616262312d62613136336265643736383532313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3230333331373532345a31383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636172642d686f6c6426746f6b656e3d30316132643730612d333935332d373362332d396566352d66383432383138366261663026756e646f3d3032323a6d696c6c726163655f736167615f7265706c795f746f31343a736167612e62616e6b2e63617264', X'ff4d525302026b31e101b53f0780d7d33ceb6af0668efdfa34cd5c7d69c74fdce2716e87a9586fe86497f9a41152e37c019538fd8889f071301e7b22a9bc20833932dce94a3a163e7025ae970cf184dfb63bd040e08c');
INSERT INTO millrace_history VALUES ('bank', 1798904101217000, 15, 1798904101213000, NULL, 'cash.hold', X'30316132643730612d333935632d373931352d623638312d366530353337323166323565', NULL, X'30316132643730612d333933332d376130312d613338372d323136336638323161636161', X'31323a636175736174696f6e5f696433363a30316132643730612d333933332d376130312d613338372d32313633663832316163616131323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643730612d333933332d376130312d613338372d32313633663832316163616132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3231323631313436355a31383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636173682d686f6c6426746f6b656e3d30316132643730612d333935632d373865332d613236622d37363134373864656161383726756e646f3d3032323a6d696c6c726163655f736167615f7265706c795f746f31343a736167612e62616e6b2e63617368', X'7b224f72646572223a2241222c2252656365697074223a22227d');
INSERT INTO millrace_history VALUES ('bank', 1798904101231000, 18, 1798904101226000, NULL, 'saga.bank.card', X'30316132643730612d333936612d376437332d623030392d616264626261353964653262', NULL, X'30316132643730612d333935332d373438382d626538662d316237383233633330666235', X'31323a636175736174696f6e5f696433363a30316132643730612d333935332d373438382d626538662d31623738323363333066623531323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643730612d333933302d373731372d616262312d62613136336265643736383532313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3232363931363835385a31383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636172642d686f6c6426746f6b656e3d30316132643730612d333935332d373362332d396566352d66383432383138366261663026756e646f3d3031393a6d696c6c726163655f736167615f6576656e74343a646f6e65', X'ff4d525302026b31ed297eba5694b2fa1d3ae98744498c5cecda1d54b7395ce31dbbf4c2ba9b90e3444cc171309ba87ac20d519b9351ba75277a8c6b7e4f61425d6fa21ec409be00ec55f5d5071e871fda583e2f7bc69a8aeb');
INSERT INTO millrace_history VALUES ('bank', 1798904101231000, 19, 1798904101229000, NULL, 'saga.bank.cash', X'30316132643730612d333936642d373835302d623533642d396333323633316465326232', NULL, X'30316132643730612d333935632d373931352d623638312d366530353337323166323565', X'31323a636175736174696f6e5f696433363a30316132643730612d333935632d373931352d623638312d36653035333732316632356531323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643730612d333933332d376130312d613338372d32313633663832316163616132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3232393535373839315a31383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636173682d686f6c6426746f6b656e3d30316132643730612d333935632d373865332d613236622d37363134373864656161383726756e646f3d3031393a6d696c6c726163655f736167615f6576656e74343a646f6e65', X'7b224f72646572223a2241222c2252656365697074223a22522d41227d');
INSERT INTO millrace_history VALUES ('shop', 1798904101311000, 25, 1798904101298000, NULL, 'order.paid', X'646973636172646564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3239383130373339335a343a6e6f7465393a6e61c3af76652000ff', X'00ff646973636172646564');
INSERT INTO millrace_history VALUES ('shop', 1798904101311000, 28, 1798904101302000, NULL, 'order.paid', X'6c61726765', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3330323039363238335a343a6e6f7465393a6e61c3af76652000ff', unhex(hex(zeroblob(262144)) || '6c61726765'));
INSERT INTO millrace_history VALUES ('shop', 1798904101329000, 24, 1798904101297000, NULL, 'order.paid', X'646f6e65', X'61', NULL, X'31323a6d696c6c726163655f6b6579313a6132313a6d696c6c726163655f7075626c69736865645f617432393a323032372d30312d30325431353a33353a30312e32393734343733395a343a6e6f7465393a6e61c3af76652000ff', X'00ff646f6e65');
INSERT INTO millrace_history VALUES ('shop', 1798904101329000, 26, 1798904101298000, NULL, 'order.paid', X'64656164', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3239383833353532375a343a6e6f7465393a6e61c3af76652000ff', X'00ff64656164');
INSERT INTO millrace_history VALUES ('shop', 1798904101329000, 27, 1798904101301000, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3330313035373330365a343a6e6f7465393a6e61c3af76652000ff', X'00ff626568696e64');
INSERT INTO millrace_history VALUES ('shop', 1798904101329000, 29, 1798904101304000, NULL, 'order.paid', X'7265747279', X'62', NULL, X'31323a6d696c6c726163655f6b6579313a6232313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3330343436333735385a343a6e6f7465393a6e61c3af76652000ff', X'00ff7265747279');
INSERT INTO millrace_history VALUES ('shop', 1798904101410000, 36, 1798904101402000, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3430323237313936325a343a6e6f7465393a6e61c3af76652000ff', X'00ff706175736564');
INSERT INTO millrace_poison VALUES (1, 'bank', 'books', 'open', 'failed', 'card.charged', X'7365616c6564', X'', NULL, 68, X'08051c1e106c48212deb28997b57d6c6250e52edbd546811443fa1b377fc55b8', X'746865206c656467657220686173206120627567', 1798904101215000, NULL, NULL);
INSERT INTO millrace_poison VALUES (2, 'bank', 'books', 'discarded', 'failed', 'card.charged', X'64726f70706564', X'', NULL, 69, X'7c05277820a93ec7fbe5f99a6bedf854a8bbe729bb5a20b9c76065c03285a7d6', X'746865206c656467657220686173206120627567', 1798904101223000, 1798904101268000, 1);
INSERT INTO millrace_poison VALUES (3, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'6c61726765', X'', NULL, 262149, X'b6a393785aeabfbd67de1684ab15134d0b050f829fa9c39f87765bcda062eef8', X'746865206c656467657220686173206120627567', 1798904101352000, NULL, NULL);
INSERT INTO millrace_poison VALUES (4, 'shop', 'ledger', 'discarded', 'failed', 'order.paid', X'646973636172646564', X'', NULL, 11, X'49a8dfe84500c121b4e29e0510e2987cbe7842c7dc654562c6ade7757a54cbd6', X'746865206c656467657220686173206120627567', 1798904101357000, 1798904101391000, NULL);
INSERT INTO millrace_poison VALUES (5, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'64656164', X'6b00ff', 8758257911791809003, 6, X'e0d2a3b1d7e33f065361589297018f767a2d31ca2af9fb60c8a80bd45e5ac559', X'746865206c656467657220686173206120627567', 1798904101368000, NULL, NULL);
INSERT INTO millrace_poison_parts VALUES (1, 'metadata', 0, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3137363332383636335a');
INSERT INTO millrace_poison_parts VALUES (1, 'payload', 0, X'ff4d525302026b31862360b02b2279e9cdeeba799dce9f6a0c6346f90e4e4db2d75b324f488375446b4d7bcb50ca8e1c67653b1f3f4d4921b2376dacebf7f615fc086e1e');
INSERT INTO millrace_poison_parts VALUES (1, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a33353a30312e3231303839323439355a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (1, 'id', 0, X'7365616c6564');
INSERT INTO millrace_poison_parts VALUES (2, 'payload', 0, X'ff4d525302026b3124d51d58b20f029cd4c93267d47e6f27a90fd688cc05ec66c55f043ee10ba11748532190e6a05b6777b731c1bcf202fa36008863b22c38cabc032fa837');
INSERT INTO millrace_poison_parts VALUES (2, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a33353a30312e32323239313633315a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (2, 'id', 0, X'64726f70706564');
INSERT INTO millrace_poison_parts VALUES (2, 'metadata', 0, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3138323338313237375a');
INSERT INTO millrace_poison_parts VALUES (3, 'id', 0, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (3, 'metadata', 0, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3330323039363238335a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (3, 'payload', 0, unhex(hex(zeroblob(262144)) || ''));
INSERT INTO millrace_poison_parts VALUES (3, 'payload', 1, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (3, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a33353a30312e3334323538363833315a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (4, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a33353a30312e3335363634373932315a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (4, 'id', 0, X'646973636172646564');
INSERT INTO millrace_poison_parts VALUES (4, 'metadata', 0, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3239383130373339335a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (4, 'payload', 0, X'00ff646973636172646564');
INSERT INTO millrace_poison_parts VALUES (5, 'metadata', 0, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a33353a30312e3239383833353532375a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (5, 'payload', 0, X'00ff64656164');
INSERT INTO millrace_poison_parts VALUES (5, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a33353a30312e3336373731373431345a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (5, 'id', 0, X'64656164');
INSERT INTO millrace_decisions VALUES (X'726f6c6c6564206261636b', 'shop', 'order.paid', 'rolled_back', 1798904101426000, 1798904101423000);
INSERT INTO millrace_decisions VALUES (X'7072657061726564', 'shop', 'order.paid', 'unknown', NULL, 1798904101428000);
INSERT INTO millrace_barriers VALUES (X'7072657061726564', 'shop', 'order.paid', 'committed', 1798904101429000);
INSERT INTO millrace_turns VALUES ('clean/bank', 1798904131168000);
INSERT INTO millrace_turns VALUES ('clean/shop', 1798904131307000);
INSERT INTO millrace_audit VALUES (1, 'bank', 0, 1798904101167000, X'6f70657261746f72', 'pause', X'7363686564756c6520686f75726c79', 0, NULL, NULL);
INSERT INTO millrace_audit VALUES (2, 'bank', 0, 1798904101268000, X'6f70657261746f72', 'discard', X'656e74726965732032', 1, NULL, NULL);
INSERT INTO millrace_audit VALUES (3, 'bank', 2, 1798904101269000, X'6f70657261746f72', 'discard', X'656e74726965732032', 1, 'card.charged', X'64726f70706564');
INSERT INTO millrace_audit VALUES (4, 'bank', 0, 1798904101274000, X'6f70657261746f72', 'erase', X'746865206d65737361676573206f66206f6e65206b6579', 1, NULL, NULL);
INSERT INTO millrace_audit VALUES (5, 'bank', 4, 1798904101274000, X'6f70657261746f72', 'erase', X'746865206d65737361676573206f66206f6e65206b6579', 1, 'card.charged', X'657261736564');
INSERT INTO millrace_audit VALUES (6, 'shop', 0, 1798904101296000, X'6f70657261746f72', 'pause', X'68616e646c6572206d61696c', 0, NULL, NULL);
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
INSERT INTO millrace_schedules VALUES ('bank', 'hourly', 'hour.closed', X'30202a202a202a202a', 1, 0, 9027281528883190082, 1798905600000000, NULL, NULL, 1798904101167000, X'6f70657261746f72', NULL, X'');
INSERT INTO millrace_instances VALUES ('bank', '01a2d70a-392b-7ede-aa08-dcb59deea22e', X'766d', 15663, X'', 1798904101164320, 1798904101279000, X'7b2268616e646c65722f62616e6b2f626f6f6b73223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c2268616e646c65722f62616e6b2f63617264223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c2268616e646c65722f62616e6b2f636172642d686f6c64223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c2268616e646c65722f62616e6b2f636172642d686f6c642e756e646f223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c2268616e646c65722f62616e6b2f636172642e636172642e676976656e223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c2268616e646c65722f62616e6b2f63617368223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c2268616e646c65722f62616e6b2f636173682d686f6c64223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c2268616e646c65722f62616e6b2f636173682d686f6c642e756e646f223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c2268616e646c65722f62616e6b2f636173682e636173682e676976656e223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c2268616e646c65722f62616e6b2f7265706f7274223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c226f7574626f782f62616e6b223a22323032372d30312d30325431353a33353a30312e3237373730323932375a222c227363686564756c652f62616e6b2f686f75726c792f37643437353862386430383731393432223a22323032372d30312d30325431353a33353a30312e3237373730323932375a227d');
INSERT INTO millrace_instances VALUES ('shop', '01a2d70a-39ae-74e7-afbf-b39bc407d728', X'766d', 15663, X'', 1798904101294359, 1798904101395000, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032372d30312d30325431353a33353a30312e3339353138313039335a222c2268616e646c65722f73686f702f6d61696c223a22323032372d30312d30325431353a33353a30312e3339353138313039335a222c226f7574626f782f73686f70223a22323032372d30312d30325431353a33353a30312e3339353138313039335a227d');
INSERT INTO millrace_instances VALUES ('shop', '01a2d70a-3a1a-72ef-a724-7379e7d1fd61', X'766d', 15663, X'', 1798904101402198, 1798904101421000, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032372d30312d30325431353a33353a30312e3432313334343032335a222c2268616e646c65722f73686f702f6d61696c223a22323032372d30312d30325431353a33353a30312e3432313334343032335a222c226f7574626f782f73686f70223a22323032372d30312d30325431353a33353a30312e3432313334343032335a227d');
INSERT INTO millrace_sagas VALUES ('bank', 'card', X'41', 'running', 1, X'ff4d525302026b3126406df6cc7c63b19cb372dbf087489810a76d04762b3956e0cfcf8556ab0f9b69d9335233eb2353599d01814ddfd92719b136a849b59eececa2f4426bb6a1a88f1080a71eb52401e16fa3337cc6', X'7b22746f6b656e223a2230316132643730612d333935332d373362332d396566352d663834323831383662616630222c227365616c65645f737461727473223a222f30315355774943617a45516f65774f53567031345a7246484130527a3432302f61384f6b4d4d74774f72656f4b6d61754841575774485547586274374677655250502b446f5836466e64662b32463548466a6d6f514679483456592f6439364f4352527257615630625533664e71654d30707461726f56525670644c3566764f75562b6232783430564650443466446c713670396a4b33222c227374657073223a5b7b226e616d65223a22636172642d686f6c64222c22737461747573223a22646f6e65222c227761735f646f6e65223a747275657d2c7b226e616d65223a22617070726f76616c222c22737461747573223a2272756e6e696e67222c2277616974223a747275657d5d2c2274696d657273223a7b22646561646c696e65206f6620617070726f76616c223a7b226d6573736167655f6964223a2230316132643730612d333937642d376466362d616332382d623934616139333332663365222c226475655f6174223a22323032372d30312d30325431363a33353a30312e3234355a227d7d2c226d65737361676573223a5b7b226174223a22323032372d30312d30325431353a33353a30312e3230325a222c22746f706963223a22636172642e676976656e222c226964223a2230316132643730612d333933302d373731372d616262312d626131363362656437363835222c226e6f7465223a227374617274227d2c7b226174223a22323032372d30312d30325431353a33353a30312e3230325a222c22746f706963223a22636172642e686f6c64222c226964223a2230316132643730612d333935332d373438382d626538662d316237383233633330666235222c226e6f7465223a2273656e742074686520636f6d6d616e64206f6620636172642d686f6c64227d2c7b226174223a22323032372d30312d30325431353a33353a30312e3234355a222c22746f706963223a22736167612e62616e6b2e63617264222c226964223a2230316132643730612d333936612d376437332d623030392d616264626261353964653262222c226e6f7465223a22636172642d686f6c6420697320646f6e65227d5d7d', 1798904101202000, 1798904101246000, NULL);
INSERT INTO millrace_sagas VALUES ('bank', 'cash', X'41', 'running', 1, X'7b224f72646572223a2241222c2252656365697074223a22227d', X'7b22746f6b656e223a2230316132643730612d333935632d373865332d613236622d373631343738646561613837222c22737461727473223a7b22636173682e636173682e676976656e223a223066303264626633623535656262653838343931656635613630646662356433227d2c227374657073223a5b7b226e616d65223a22636173682d686f6c64222c22737461747573223a22646f6e65222c227761735f646f6e65223a747275657d2c7b226e616d65223a22617070726f76616c222c22737461747573223a2272756e6e696e67222c2277616974223a747275657d5d2c2274696d657273223a7b22646561646c696e65206f6620617070726f76616c223a7b226d6573736167655f6964223a2230316132643730612d333937612d376435362d616364632d373064343338323835326663222c226475655f6174223a22323032372d30312d30325431363a33353a30312e3234325a227d7d2c226d65737361676573223a5b7b226174223a22323032372d30312d30325431353a33353a30312e3231325a222c22746f706963223a22636173682e676976656e222c226964223a2230316132643730612d333933332d376130312d613338372d323136336638323161636161222c226e6f7465223a227374617274227d2c7b226174223a22323032372d30312d30325431353a33353a30312e3231325a222c22746f706963223a22636173682e686f6c64222c226964223a2230316132643730612d333935632d373931352d623638312d366530353337323166323565222c226e6f7465223a2273656e742074686520636f6d6d616e64206f6620636173682d686f6c64227d2c7b226174223a22323032372d30312d30325431353a33353a30312e3234325a222c22746f706963223a22736167612e62616e6b2e63617368222c226964223a2230316132643730612d333936642d373835302d623533642d396333323633316465326232222c226e6f7465223a22636173682d686f6c6420697320646f6e65227d5d7d', 1798904101212000, 1798904101243000, NULL);
INSERT INTO millrace_sagas VALUES ('bank', 'guard/card-hold', X'30316132643730612d333935332d373362332d396566352d663834323831383662616630', 'done', 1, X'ff4d525302026b3168e6b2a041aef3093b2872d4325679740df5c0d9007afe984c38c0c5f5eb98a3505f1d6519b33c957b094515ff238dbbc2f64fc035005b41f13d1473beac550480155ad6aa8befec05337387724b257f87472dd6e73f429261054edd08ed45e2be89be5d9ec19bfd80ea4d70098c3d88292f86c1c046932c542c3f99196cc43434a07fd18efb042bce76aca165c0b4ea1c09a7194d62cbe643', X'7b7d', 1798904101226000, 1798904101227000, 1798904101227000);
INSERT INTO millrace_sagas VALUES ('bank', 'guard/cash-hold', X'30316132643730612d333935632d373865332d613236622d373631343738646561613837', 'done', 1, X'7b226d65746164617461223a7b22636f6e74656e745f74797065223a226170706c69636174696f6e2f6a736f6e227d2c227061796c6f6164223a2265794a50636d526c63694936496b45694c434a535a574e6c61584230496a6f6955693142496e303d227d', X'7b7d', 1798904101229000, 1798904101229000, 1798904101229000);
INSERT INTO millrace_jobs VALUES (1, 'bank', 'discard', X'6f70657261746f72', X'656e74726965732032', 'finished', NULL, 0, 1, 1, 0, 2, 1798904101265000, 1798904101266000, 1798904101266000, 1798904101266000, X'6e756c6c', X'6e756c6c', X'04');
INSERT INTO millrace_topics VALUES ('bank', 'card.charged', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.given', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.hold', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.release', 'sealed');
INSERT INTO millrace_marks VALUES ('erasure', 1);
INSERT INTO millrace_marks VALUES ('correlations/bank', 1798904071199000);
INSERT INTO millrace_marks VALUES ('correlations/shop', 1798904071367000);
INSERT INTO millrace_inbox_subscribers VALUES (1415009885, 'bank', 'books', 'card.charged');
INSERT INTO millrace_inbox_subscribers VALUES (7397604, 'bank', 'card', 'saga.bank.card');
INSERT INTO millrace_inbox_subscribers VALUES (78018250, 'bank', 'card-hold', 'card.hold');
INSERT INTO millrace_inbox_subscribers VALUES (1399772021, 'bank', 'card.card.given', 'card.given');
INSERT INTO millrace_inbox_subscribers VALUES (244886094, 'bank', 'cash', 'saga.bank.cash');
INSERT INTO millrace_inbox_subscribers VALUES (557628381, 'bank', 'cash-hold', 'cash.hold');
INSERT INTO millrace_inbox_subscribers VALUES (962348029, 'bank', 'cash.cash.given', 'cash.given');
INSERT INTO millrace_inbox_subscribers VALUES (1881728609, 'shop', 'ledger', 'order.paid');
INSERT INTO millrace_inbox_records VALUES (1798904101202000, 1399772021, X'01a2d70a39307717abb1ba163bed7685', X'0d048609180b5f29e3b0c44298fc1c140ec538f65f5370af6b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798904101212000, 962348029, X'01a2d70a39337a01a3872163f821acaa', X'b2fb8c573d5fac96', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798904101226000, 78018250, X'01a2d70a39537488be8f1b7823c30fb5', X'a1803b75df1d05c5e3b0c44298fc1c1443686f66e46685eb6b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798904101229000, 557628381, X'01a2d70a395c7915b6816e053721f25e', X'9d766bf49ba5bc31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798904101245000, 7397604, X'01a2d70a396a7d73b009abdbba59de2b', X'f2b5c60856f06176e3b0c44298fc1c145ae958e906cc42c06b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798904101242000, 244886094, X'01a2d70a396d7850b53d9c32631de2b2', X'37ce03db69077c31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798904101391000, 1881728609, X'646973636172646564', X'67c4fe65758567da', 'discarded', NULL);
INSERT INTO millrace_inbox_records VALUES (1798904101362000, 1881728609, X'646f6e65', X'f60f0e0d5bafa473ca978112ca1bbdca', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798904101268000, 1415009885, X'64726f70706564', X'3a8c1aa3d79e4ff1', 'discarded', NULL);
INSERT INTO millrace_inbox_records VALUES (1798904101219000, 1415009885, X'657261736564', NULL, NULL, NULL);
