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
INSERT INTO millrace_queue VALUES (16, 'outbox/bank', 1798909015750000, 1798909015750000, 1798905415749000, 0, 0, NULL, 215, NULL, NULL, 'card.charged', X'6c617465', NULL, NULL, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31373a6d696c6c726163655f646561646c696e6533303a323032372d30312d30325431363a35373a35352e3734343234343136315a32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3734343234313139365a31383a6d696c6c726163655f756e6f726465726564313a31', X'ff4d525302026b31ec972135f0c12f260c465e8589f49cf7504c682786da5a9eb41c62e083d28b2f77b041c10b871b45903d6886faa34794b39447c6a9a35f29847e', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (22, 'handler/bank/card', 1798909015764000, 1798909015764000, 1798905415763000, 0, 0, NULL, 307, 'timer', NULL, 'saga.bank.card', X'30316132643731652d343835332d373238652d383163372d613431663865646465326237', NULL, X'30316132643731652d343834622d376632392d383539662d396237313835386132303662', X'31323a636175736174696f6e5f696433363a30316132643731652d343834622d376632392d383539662d39623731383538613230366231343a636f7272656c6174696f6e5f696433363a30316132643731652d343833332d373132312d626431332d32393439326466353535393132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3736333136383633335a31383a6d696c6c726163655f736167615f63616c6c38303a69643d41266e616d653d646561646c696e652b6f662b617070726f76616c26746f6b656e3d30316132643731652d343833652d376139632d623239342d34656636376437303562663226756e646f3d3031393a6d696c6c726163655f736167615f6576656e74353a74696d6572', X'', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (23, 'handler/bank/cash', 1798909015766000, 1798909015766000, 1798905415765000, 0, 0, NULL, 307, 'timer', NULL, 'saga.bank.cash', X'30316132643731652d343835352d373439362d623135652d643338633563353535343030', NULL, X'30316132643731652d343835302d373732632d616537622d623265393961663132623433', X'31323a636175736174696f6e5f696433363a30316132643731652d343835302d373732632d616537622d62326539396166313262343331343a636f7272656c6174696f6e5f696433363a30316132643731652d343833352d373132652d396235302d34363637353564636437633132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3736353330313530395a31383a6d696c6c726163655f736167615f63616c6c38303a69643d41266e616d653d646561646c696e652b6f662b617070726f76616c26746f6b656e3d30316132643731652d343834332d376433322d393962332d37383138646136303931633726756e646f3d3031393a6d696c6c726163655f736167615f6576656e74353a74696d6572', X'', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (34, 'handler/shop/ledger', 9223372036854775807, 1798905415794000, 1798905415794000, 0, 0, 8758257911791809003, 93, NULL, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'', X'', 0, NULL, NULL, 27, NULL);
INSERT INTO millrace_queue VALUES (35, 'handler/shop/ledger', 1798909015812000, 1798905415794000, 1798905415794000, -1, 0, 1342919749368926255, 89, 'retry', X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a35363a35352e3830383335313930385a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a317d5d', 'order.paid', X'7265747279', X'62', NULL, X'', X'', 0, NULL, NULL, 29, NULL);
INSERT INTO millrace_queue VALUES (37, 'handler/shop/mail', 1798905415834000, 1798905415834000, 1798905415834000, 0, 0, NULL, 78, NULL, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'', X'', 0, NULL, NULL, 36, NULL);
INSERT INTO millrace_queue VALUES (39, 'prepared/shop', 1798909015843000, 1798909015843000, 1798905415842000, 0, 0, NULL, 101, NULL, NULL, 'order.paid', X'7072657061726564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3834323232323336375a31383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff7072657061726564', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (40, 'outbox/shop', 1798909015844000, 1798909015844000, 1798905415843000, 0, 0, NULL, 99, NULL, NULL, 'order.paid', X'64656c61796564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3834333232303934345a31383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff64656c61796564', 0, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (41, 'outbox/shop', 1798905415843000, 1798905415843000, 1798905415843000, 0, 0, 7143818504551638055, 93, NULL, NULL, 'order.paid', X'70656e64696e67', X'61', NULL, X'31323a6d696c6c726163655f6b6579313a6132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3834333635353737325a343a6e6f7465393a6e61c3af76652000ff', X'00ff70656e64696e67', 0, NULL, NULL, NULL, 7619272586359035985);
INSERT INTO millrace_holders VALUES (1342919749368926255, 'handler/shop/ledger', 35);
INSERT INTO millrace_holders VALUES (8758257911791809003, 'handler/shop/ledger', -5);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/books', 'bank', 'books', 'card.charged', 0, 1, 0, X'', 'sql', 1798905415708000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/report', 'bank', 'report', 'hour.closed', 0, 1, 0, X'', 'sql', 1798905415710000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card', 'bank', 'card', 'saga.bank.card', 0, 1, 0, X'', 'sql', 1798905415713000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card.card.given', 'bank', 'card.card.given', 'card.given', 0, 1, 0, X'', 'sql', 1798905415715000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card-hold', 'bank', 'card-hold', 'card.hold', 0, 1, 0, X'', 'sql', 1798905415716000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/card-hold.undo', 'bank', 'card-hold.undo', 'card.release', 0, 1, 0, X'', 'sql', 1798905415718000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash', 'bank', 'cash', 'saga.bank.cash', 0, 1, 0, X'', 'sql', 1798905415720000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash.cash.given', 'bank', 'cash.cash.given', 'cash.given', 0, 1, 0, X'', 'sql', 1798905415723000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash-hold', 'bank', 'cash-hold', 'cash.hold', 0, 1, 0, X'', 'sql', 1798905415725000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/bank/cash-hold.undo', 'bank', 'cash-hold.undo', 'cash.release', 0, 1, 0, X'', 'sql', 1798905415726000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/ledger', 'shop', 'ledger', 'order.paid', 1, 1, 0, X'', 'sql', 1798905415774000, NULL, '', NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/mail', 'shop', 'mail', 'order.shipped', 0, 1, 0, X'', 'sql', 1798905415776000, NULL, '', NULL);
INSERT INTO millrace_pauses VALUES ('handler/shop/mail', 1798905415778000, X'6f70657261746f72');
INSERT INTO millrace_history VALUES ('bank', 1798905415735000, 1, 1798905415732000, NULL, 'card.given', X'30316132643731652d343833332d373132312d626431332d323934393264663535353931', NULL, NULL, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3733313039323534365a', X'ff4d525302026b31400cf70792d20f9e663d38dd722d4f97227eacfad3f261a81e20d8a65c41fa918f898d22cb9685d39f9d13d334a07d33718a010ac759505dbe54ba8920f7c579b80f3406f57381a567cf77496cbe');
INSERT INTO millrace_history VALUES ('bank', 1798905415735000, 2, 1798905415733000, NULL, 'cash.given', X'30316132643731652d343833352d373132652d396235302d343636373535646364376331', NULL, NULL, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3733333038373032365a', X'7b224f72646572223a2241222c2252656365697074223a22227d');
INSERT INTO millrace_history VALUES ('bank', 1798905415741000, 6, 1798905415740000, NULL, 'card.charged', X'7365616c6564', NULL, NULL, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3733363732303137365a', X'ff4d525302026b3140659723cb90326edf683e6f21e9646a16d247d38704456e30f38657255184178b0a59204672a872b3a393d786e30b0da8d07d1d0e5928ba38e21e88');
INSERT INTO millrace_history VALUES ('bank', 1798905415744000, 9, 1798905415742000, NULL, 'card.hold', X'30316132643731652d343833652d376163342d623032372d346431323066326130616130', NULL, X'30316132643731652d343833332d373132312d626431332d323934393264663535353931', X'31323a636175736174696f6e5f696433363a30316132643731652d343833332d373132312d626431332d32393439326466353535393131323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643731652d343833332d373132312d626431332d32393439326466353535393132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3734323731383032385a31383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636172642d686f6c6426746f6b656e3d30316132643731652d343833652d376139632d623239342d34656636376437303562663226756e646f3d3032323a6d696c6c726163655f736167615f7265706c795f746f31343a736167612e62616e6b2e63617264', X'ff4d525302026b311774ce8e71040fe29ab51c7b0d127133dfcc3c888637fe34a31b86c7670be8a6acac2550d77da4ae2c4de05b9d0c0fb66ddf14fc77766503beab81244a01a5c1f5edf030a0b4efd279d8f6dce94e');
INSERT INTO millrace_history VALUES ('bank', 1798905415744000, 11, 1798905415743000, NULL, 'card.charged', X'64726f70706564', NULL, NULL, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3734303533313134315a', X'ff4d525302026b31fa57ee42d3163286f30bf68eb524161c802ba647d6e65a9d0b8968647d9ad883e7b01e076da396efafa778e1ec3a3386ae1e1136dae6b296944d253a0b');
INSERT INTO millrace_history VALUES ('bank', 1798905415750000, 14, 1798905415748000, NULL, 'cash.hold', X'30316132643731652d343834332d376531662d626433352d656462323163353233353065', NULL, X'30316132643731652d343833352d373132652d396235302d343636373535646364376331', X'31323a636175736174696f6e5f696433363a30316132643731652d343833352d373132652d396235302d34363637353564636437633131323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643731652d343833352d373132652d396235302d34363637353564636437633132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3734373933353136375a31383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636173682d686f6c6426746f6b656e3d30316132643731652d343834332d376433322d393962332d37383138646136303931633726756e646f3d3032323a6d696c6c726163655f736167615f7265706c795f746f31343a736167612e62616e6b2e63617368', X'7b224f72646572223a2241222c2252656365697074223a22227d');
INSERT INTO millrace_history VALUES ('bank', 1798905415758000, 18, 1798905415756000, NULL, 'saga.bank.card', X'30316132643731652d343834622d376632392d383539662d396237313835386132303662', NULL, X'30316132643731652d343833652d376163342d623032372d346431323066326130616130', X'31323a636175736174696f6e5f696433363a30316132643731652d343833652d376163342d623032372d34643132306632613061613031323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643731652d343833332d373132312d626431332d32393439326466353535393132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3735363030393034315a31383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636172642d686f6c6426746f6b656e3d30316132643731652d343833652d376139632d623239342d34656636376437303562663226756e646f3d3031393a6d696c6c726163655f736167615f6576656e74343a646f6e65', X'ff4d525302026b311f1d41846d33a9c856dcf2c1c1bb05243fe30ed510369748a09fae11154a72904bc5d16aee28545345822f011fd709b3af83dca4ec767ce1a97808ef35dbc5f3d0fff93707ed2c5c0312dc3627ceb8dd59');
INSERT INTO millrace_history VALUES ('bank', 1798905415762000, 20, 1798905415760000, NULL, 'saga.bank.cash', X'30316132643731652d343835302d373732632d616537622d623265393961663132623433', NULL, X'30316132643731652d343834332d376531662d626433352d656462323163353233353065', X'31323a636175736174696f6e5f696433363a30316132643731652d343834332d376531662d626433352d65646232316335323335306531323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132643731652d343833352d373132652d396235302d34363637353564636437633132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3736303437393538385a31383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636173682d686f6c6426746f6b656e3d30316132643731652d343834332d376433322d393962332d37383138646136303931633726756e646f3d3031393a6d696c6c726163655f736167615f6576656e74343a646f6e65', X'7b224f72646572223a2241222c2252656365697074223a22522d41227d');
INSERT INTO millrace_history VALUES ('shop', 1798905415791000, 25, 1798905415779000, NULL, 'order.paid', X'646973636172646564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3737393438363432325a343a6e6f7465393a6e61c3af76652000ff', X'00ff646973636172646564');
INSERT INTO millrace_history VALUES ('shop', 1798905415791000, 28, 1798905415781000, NULL, 'order.paid', X'6c61726765', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3738313837383930365a343a6e6f7465393a6e61c3af76652000ff', unhex(hex(zeroblob(262144)) || '6c61726765'));
INSERT INTO millrace_history VALUES ('shop', 1798905415794000, 24, 1798905415778000, NULL, 'order.paid', X'646f6e65', X'61', NULL, X'31323a6d696c6c726163655f6b6579313a6132313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3737383734313635335a343a6e6f7465393a6e61c3af76652000ff', X'00ff646f6e65');
INSERT INTO millrace_history VALUES ('shop', 1798905415794000, 26, 1798905415780000, NULL, 'order.paid', X'64656164', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3738303438303231335a343a6e6f7465393a6e61c3af76652000ff', X'00ff64656164');
INSERT INTO millrace_history VALUES ('shop', 1798905415794000, 27, 1798905415780000, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3738303838343431355a343a6e6f7465393a6e61c3af76652000ff', X'00ff626568696e64');
INSERT INTO millrace_history VALUES ('shop', 1798905415794000, 29, 1798905415785000, NULL, 'order.paid', X'7265747279', X'62', NULL, X'31323a6d696c6c726163655f6b6579313a6232313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3738353834303339355a343a6e6f7465393a6e61c3af76652000ff', X'00ff7265747279');
INSERT INTO millrace_history VALUES ('shop', 1798905415834000, 36, 1798905415833000, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3833333930363536335a343a6e6f7465393a6e61c3af76652000ff', X'00ff706175736564');
INSERT INTO millrace_poison VALUES (1, 'bank', 'books', 'open', 'failed', 'card.charged', X'7365616c6564', X'', NULL, 68, X'62ca866c5c9d34591403e5b9603f00871be97cff04f107058a5451cc03e9eb89', X'746865206c656467657220686173206120627567', 1798905415755000, NULL, NULL);
INSERT INTO millrace_poison VALUES (2, 'bank', 'books', 'discarded', 'failed', 'card.charged', X'64726f70706564', X'', NULL, 69, X'47b5a8a0741b096af6ca6960af1f6c7e7b5e79c1c74ed193c65fa104a47ebeca', X'746865206c656467657220686173206120627567', 1798905415759000, 1798905415769000, 1);
INSERT INTO millrace_poison VALUES (3, 'shop', 'ledger', 'discarded', 'failed', 'order.paid', X'646973636172646564', X'', NULL, 11, X'49a8dfe84500c121b4e29e0510e2987cbe7842c7dc654562c6ade7757a54cbd6', X'746865206c656467657220686173206120627567', 1798905415798000, 1798905415824000, NULL);
INSERT INTO millrace_poison VALUES (4, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'6c61726765', X'', NULL, 262149, X'b6a393785aeabfbd67de1684ab15134d0b050f829fa9c39f87765bcda062eef8', X'746865206c656467657220686173206120627567', 1798905415801000, NULL, NULL);
INSERT INTO millrace_poison VALUES (5, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'64656164', X'6b00ff', 8758257911791809003, 6, X'e0d2a3b1d7e33f065361589297018f767a2d31ca2af9fb60c8a80bd45e5ac559', X'746865206c656467657220686173206120627567', 1798905415806000, NULL, NULL);
INSERT INTO millrace_poison_parts VALUES (1, 'id', 0, X'7365616c6564');
INSERT INTO millrace_poison_parts VALUES (1, 'metadata', 0, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3733363732303137365a');
INSERT INTO millrace_poison_parts VALUES (1, 'payload', 0, X'ff4d525302026b3140659723cb90326edf683e6f21e9646a16d247d38704456e30f38657255184178b0a59204672a872b3a393d786e30b0da8d07d1d0e5928ba38e21e88');
INSERT INTO millrace_poison_parts VALUES (1, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a35363a35352e3735343933313635375a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (2, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a35363a35352e3735383034353434345a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (2, 'id', 0, X'64726f70706564');
INSERT INTO millrace_poison_parts VALUES (2, 'metadata', 0, X'31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3734303533313134315a');
INSERT INTO millrace_poison_parts VALUES (2, 'payload', 0, X'ff4d525302026b31fa57ee42d3163286f30bf68eb524161c802ba647d6e65a9d0b8968647d9ad883e7b01e076da396efafa778e1ec3a3386ae1e1136dae6b296944d253a0b');
INSERT INTO millrace_poison_parts VALUES (3, 'id', 0, X'646973636172646564');
INSERT INTO millrace_poison_parts VALUES (3, 'metadata', 0, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3737393438363432325a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (3, 'payload', 0, X'00ff646973636172646564');
INSERT INTO millrace_poison_parts VALUES (3, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a35363a35352e3739383534373632385a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (4, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a35363a35352e38303037313831325a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (4, 'id', 0, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (4, 'metadata', 0, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3738313837383930365a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (4, 'payload', 0, unhex(hex(zeroblob(262144)) || ''));
INSERT INTO millrace_poison_parts VALUES (4, 'payload', 1, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (5, 'id', 0, X'64656164');
INSERT INTO millrace_poison_parts VALUES (5, 'metadata', 0, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032372d30312d30325431353a35363a35352e3738303438303231335a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (5, 'payload', 0, X'00ff64656164');
INSERT INTO millrace_poison_parts VALUES (5, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30325431353a35363a35352e3830353134393131395a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_decisions VALUES (X'726f6c6c6564206261636b', 'shop', 'order.paid', 'rolled_back', 1798905415840000, 1798905415839000);
INSERT INTO millrace_decisions VALUES (X'7072657061726564', 'shop', 'order.paid', 'unknown', NULL, 1798905415842000);
INSERT INTO millrace_barriers VALUES (X'7072657061726564', 'shop', 'order.paid', 'committed', 1798905415842000);
INSERT INTO millrace_turns VALUES ('clean/bank', 1798905445731000);
INSERT INTO millrace_turns VALUES ('clean/shop', 1798905445788000);
INSERT INTO millrace_audit VALUES (1, 'bank', 0, 1798905415730000, X'6f70657261746f72', 'pause', X'7363686564756c6520686f75726c79', 0, NULL, NULL);
INSERT INTO millrace_audit VALUES (2, 'bank', 0, 1798905415769000, X'6f70657261746f72', 'discard', X'656e74726965732032', 1, NULL, NULL);
INSERT INTO millrace_audit VALUES (3, 'bank', 2, 1798905415769000, X'6f70657261746f72', 'discard', X'656e74726965732032', 1, 'card.charged', X'64726f70706564');
INSERT INTO millrace_audit VALUES (4, 'bank', 0, 1798905415771000, X'6f70657261746f72', 'erase', X'746865206d65737361676573206f66206f6e65206b6579', 1, NULL, NULL);
INSERT INTO millrace_audit VALUES (5, 'bank', 4, 1798905415771000, X'6f70657261746f72', 'erase', X'746865206d65737361676573206f66206f6e65206b6579', 1, 'card.charged', X'657261736564');
INSERT INTO millrace_audit VALUES (6, 'shop', 0, 1798905415778000, X'6f70657261746f72', 'pause', X'68616e646c6572206d61696c', 0, NULL, NULL);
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
INSERT INTO millrace_schedules VALUES ('bank', 'hourly', 'hour.closed', X'30202a202a202a202a', 1, 0, 9027281528883190082, 1798905600000000, NULL, NULL, 1798905415730000, X'6f70657261746f72', NULL, X'');
INSERT INTO millrace_instances VALUES ('bank', '01a2d71e-4830-769d-992c-11b635e2994e', X'766d', 10567, X'', 1798905415728439, 1798905415773000, X'7b2268616e646c65722f62616e6b2f626f6f6b73223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c2268616e646c65722f62616e6b2f63617264223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c2268616e646c65722f62616e6b2f636172642d686f6c64223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c2268616e646c65722f62616e6b2f636172642d686f6c642e756e646f223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c2268616e646c65722f62616e6b2f636172642e636172642e676976656e223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c2268616e646c65722f62616e6b2f63617368223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c2268616e646c65722f62616e6b2f636173682d686f6c64223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c2268616e646c65722f62616e6b2f636173682d686f6c642e756e646f223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c2268616e646c65722f62616e6b2f636173682e636173682e676976656e223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c2268616e646c65722f62616e6b2f7265706f7274223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c226f7574626f782f62616e6b223a22323032372d30312d30325431353a35363a35352e37373233363030335a222c227363686564756c652f62616e6b2f686f75726c792f37643437353862386430383731393432223a22323032372d30312d30325431353a35363a35352e37373233363030335a227d');
INSERT INTO millrace_instances VALUES ('shop', '01a2d71e-4861-731a-84d3-663b5ca53bea', X'766d', 10567, X'', 1798905415777208, 1798905415827000, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032372d30312d30325431353a35363a35352e3832363830333037355a222c2268616e646c65722f73686f702f6d61696c223a22323032372d30312d30325431353a35363a35352e3832363830333037355a222c226f7574626f782f73686f70223a22323032372d30312d30325431353a35363a35352e3832363830333037355a227d');
INSERT INTO millrace_instances VALUES ('shop', '01a2d71e-4895-794d-a4c5-23efedd37dc9', X'766d', 10567, X'', 1798905415829615, 1798905415839000, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032372d30312d30325431353a35363a35352e3833383637363033365a222c2268616e646c65722f73686f702f6d61696c223a22323032372d30312d30325431353a35363a35352e3833383637363033365a222c226f7574626f782f73686f70223a22323032372d30312d30325431353a35363a35352e3833383637363033365a227d');
INSERT INTO millrace_sagas VALUES ('bank', 'card', X'41', 'running', 1, X'ff4d525302026b310a7b095bdf5ce88c15d6c189cfae4ef9eb67bdef1c98cfbe5badf0fe6b9f8027c05d57544da96fd36635ff284323c4c7275a484128888b2ca18e38e286393747cd166f809bacb46e197ceb3048bc', X'7b22746f6b656e223a2230316132643731652d343833652d376139632d623239342d346566363764373035626632222c227365616c65645f737461727473223a222f30315355774943617a4875774b324e6a725439346b49496e376b54357a567343386c5a4535516869547336624a394271545932776f55386d7338453162736568717a30647256732f48376a5438695a7867372b44637857726c4448567a68424f663443316c4479717268342f595478487a7273534963714877316c46387945646861574c4f746c4a7a4c314a422b74766b3070716d364e222c227374657073223a5b7b226e616d65223a22636172642d686f6c64222c22737461747573223a22646f6e65222c227761735f646f6e65223a747275657d2c7b226e616d65223a22617070726f76616c222c22737461747573223a2272756e6e696e67222c2277616974223a747275657d5d2c2274696d657273223a7b22646561646c696e65206f6620617070726f76616c223a7b226d6573736167655f6964223a2230316132643731652d343835332d373238652d383163372d613431663865646465326237222c226475655f6174223a22323032372d30312d30325431363a35363a35352e3736335a227d7d2c226d65737361676573223a5b7b226174223a22323032372d30312d30325431353a35363a35352e3734325a222c22746f706963223a22636172642e676976656e222c226964223a2230316132643731652d343833332d373132312d626431332d323934393264663535353931222c226e6f7465223a227374617274227d2c7b226174223a22323032372d30312d30325431353a35363a35352e3734325a222c22746f706963223a22636172642e686f6c64222c226964223a2230316132643731652d343833652d376163342d623032372d346431323066326130616130222c226e6f7465223a2273656e742074686520636f6d6d616e64206f6620636172642d686f6c64227d2c7b226174223a22323032372d30312d30325431353a35363a35352e3736335a222c22746f706963223a22736167612e62616e6b2e63617264222c226964223a2230316132643731652d343834622d376632392d383539662d396237313835386132303662222c226e6f7465223a22636172642d686f6c6420697320646f6e65227d5d7d', 1798905415742000, 1798905415763000, NULL);
INSERT INTO millrace_sagas VALUES ('bank', 'cash', X'41', 'running', 1, X'7b224f72646572223a2241222c2252656365697074223a22227d', X'7b22746f6b656e223a2230316132643731652d343834332d376433322d393962332d373831386461363039316337222c22737461727473223a7b22636173682e636173682e676976656e223a223066303264626633623535656262653838343931656635613630646662356433227d2c227374657073223a5b7b226e616d65223a22636173682d686f6c64222c22737461747573223a22646f6e65222c227761735f646f6e65223a747275657d2c7b226e616d65223a22617070726f76616c222c22737461747573223a2272756e6e696e67222c2277616974223a747275657d5d2c2274696d657273223a7b22646561646c696e65206f6620617070726f76616c223a7b226d6573736167655f6964223a2230316132643731652d343835352d373439362d623135652d643338633563353535343030222c226475655f6174223a22323032372d30312d30325431363a35363a35352e3736355a227d7d2c226d65737361676573223a5b7b226174223a22323032372d30312d30325431353a35363a35352e3734375a222c22746f706963223a22636173682e676976656e222c226964223a2230316132643731652d343833352d373132652d396235302d343636373535646364376331222c226e6f7465223a227374617274227d2c7b226174223a22323032372d30312d30325431353a35363a35352e3734375a222c22746f706963223a22636173682e686f6c64222c226964223a2230316132643731652d343834332d376531662d626433352d656462323163353233353065222c226e6f7465223a2273656e742074686520636f6d6d616e64206f6620636173682d686f6c64227d2c7b226174223a22323032372d30312d30325431353a35363a35352e3736355a222c22746f706963223a22736167612e62616e6b2e63617368222c226964223a2230316132643731652d343835302d373732632d616537622d623265393961663132623433222c226e6f7465223a22636173682d686f6c6420697320646f6e65227d5d7d', 1798905415747000, 1798905415765000, NULL);
INSERT INTO millrace_sagas VALUES ('bank', 'guard/card-hold', X'30316132643731652d343833652d376139632d623239342d346566363764373035626632', 'done', 1, X'ff4d525302026b3175f918c5d4bbda792a148262c72e2888595610d5bb2aad237cb55a291c26284f847d69628f250c79100b322ca8f8dddff8c703d27a84dc3021104008484460aa0d0bbfcea007619ff4d1a04eeeadff0a7ce2d431d7c314af038fa41918c2692e052172ce1a307ba5b4a9ded7e1b6b4c3b26347d1126b96b67845d02866667784b4b5a7f71092b7ebae2b67d50d32c6a21f9b58a280c78efd87', X'7b7d', 1798905415755000, 1798905415756000, 1798905415756000);
INSERT INTO millrace_sagas VALUES ('bank', 'guard/cash-hold', X'30316132643731652d343834332d376433322d393962332d373831386461363039316337', 'done', 1, X'7b226d65746164617461223a7b22636f6e74656e745f74797065223a226170706c69636174696f6e2f6a736f6e227d2c227061796c6f6164223a2265794a50636d526c63694936496b45694c434a535a574e6c61584230496a6f6955693142496e303d227d', X'7b7d', 1798905415760000, 1798905415760000, 1798905415760000);
INSERT INTO millrace_jobs VALUES (1, 'bank', 'discard', X'6f70657261746f72', X'656e74726965732032', 'finished', NULL, 0, 1, 1, 0, 2, 1798905415767000, 1798905415768000, 1798905415768000, 1798905415768000, X'6e756c6c', X'6e756c6c', X'04');
INSERT INTO millrace_topics VALUES ('bank', 'card.charged', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.given', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.hold', 'sealed');
INSERT INTO millrace_topics VALUES ('bank', 'card.release', 'sealed');
INSERT INTO millrace_marks VALUES ('erasure', 1);
INSERT INTO millrace_marks VALUES ('correlations/shop', 1798905385808000);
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
INSERT INTO millrace_inbox_records VALUES (1798905415742000, 354958755, X'01a2d71e48337121bd1329492df55591', X'3302c8674d3e5f76e3b0c44298fc1c1489044e79a2d360826b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798905415747000, 74898709, X'01a2d71e4835712e9b50466755dcd7c1', X'f9843858f56b9f02', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798905415755000, 756110624, X'01a2d71e483e7ac4b0274d120f2a0aa0', X'9a3c09bdd73c3fe0e3b0c44298fc1c143b5a4d731231e5e36b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798905415760000, 1680934962, X'01a2d71e48437e1fbd35edb21c52350e', X'0b26d98ebf521dcf', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798905415762000, 1143674483, X'01a2d71e484b7f29859f9b71858a206b', X'5df1ae02a6fc959fe3b0c44298fc1c14f6fc72bc851137946b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798905415765000, 793627863, X'01a2d71e4850772cae7bb2e99af12b43', X'86ab9e81c2fef5ed', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798905415824000, 344744078, X'646973636172646564', X'67c4fe65758567da', 'discarded', NULL);
INSERT INTO millrace_inbox_records VALUES (1798905415803000, 344744078, X'646f6e65', X'f60f0e0d5bafa473ca978112ca1bbdca', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1798905415769000, 1152836816, X'64726f70706564', X'753163754d0ac2ed', 'discarded', NULL);
INSERT INTO millrace_inbox_records VALUES (1798905415752000, 1152836816, X'657261736564', NULL, NULL, NULL);
