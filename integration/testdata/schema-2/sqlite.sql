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
INSERT INTO millrace_queue VALUES (11, 'handler/shop/ledger', 9223372036854775807, 1798590838160000, 1798590838160000, 0, 0, 8758257911791809003, 93, NULL, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3031353533313137325a343a6e6f7465393a6e61c3af76652000ff', X'00ff626568696e64', 0, NULL);
INSERT INTO millrace_queue VALUES (12, 'handler/shop/ledger', 1798594438290000, 1798590838160000, 1798590838160000, -1, 0, 1342919749368926255, 89, 'retry', X'5b7b226e756d626572223a312c226174223a22323032362d31322d33305430303a33333a35382e3238393533383936345a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a317d5d', 'order.paid', X'7265747279', X'62', NULL, X'31323a6d696c6c726163655f6b6579313a6232313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3035323338363839355a343a6e6f7465393a6e61c3af76652000ff', X'00ff7265747279', 0, NULL);
INSERT INTO millrace_queue VALUES (14, 'handler/shop/mail', 1798590838384000, 1798590838384000, 1798590838384000, 0, 0, NULL, 78, NULL, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3336363535393239395a343a6e6f7465393a6e61c3af76652000ff', X'00ff706175736564', 0, NULL);
INSERT INTO millrace_queue VALUES (16, 'prepared/shop', 1798594438426000, 1798594438426000, 1798590838425000, 0, 0, NULL, 101, NULL, NULL, 'order.paid', X'7072657061726564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3432313538333739335a31383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff7072657061726564', 0, NULL);
INSERT INTO millrace_queue VALUES (17, 'outbox/shop', 1798594438437000, 1798594438437000, 1798590838436000, 0, 0, NULL, 99, NULL, NULL, 'order.paid', X'64656c61796564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3433363733313639375a31383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff64656c61796564', 0, NULL);
INSERT INTO millrace_queue VALUES (18, 'outbox/shop', 1798590838444000, 1798590838444000, 1798590838444000, 0, 0, 7143818504551638055, 93, NULL, NULL, 'order.paid', X'70656e64696e67', X'61', NULL, X'31323a6d696c6c726163655f6b6579313a6132313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3434333837303636345a343a6e6f7465393a6e61c3af76652000ff', X'00ff70656e64696e67', 0, NULL);
INSERT INTO millrace_holders VALUES (1342919749368926255, 'handler/shop/ledger', 12);
INSERT INTO millrace_holders VALUES (8758257911791809003, 'handler/shop/ledger', -3);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/ledger', 'shop', 'ledger', 'order.paid', 1, 1, 0, X'', 'sql', 1798590837990000, NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/mail', 'shop', 'mail', 'order.shipped', 0, 1, 0, X'', 'sql', 1798590837995000, NULL);
INSERT INTO millrace_pauses VALUES ('handler/shop/mail', 1798590838012000, X'6f70657261746f72');
INSERT INTO millrace_history VALUES ('shop', 1798590838128000, 2, 1798590838013000, NULL, 'order.paid', X'646973636172646564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3031333532313939395a343a6e6f7465393a6e61c3af76652000ff', X'00ff646973636172646564');
INSERT INTO millrace_history VALUES ('shop', 1798590838128000, 5, 1798590838035000, NULL, 'order.paid', X'6c61726765', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3032353331313930355a343a6e6f7465393a6e61c3af76652000ff', unhex(hex(zeroblob(262144)) || '6c61726765'));
INSERT INTO millrace_history VALUES ('shop', 1798590838160000, 1, 1798590838012000, NULL, 'order.paid', X'646f6e65', X'61', NULL, X'31323a6d696c6c726163655f6b6579313a6132313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3031323738383936365a343a6e6f7465393a6e61c3af76652000ff', X'00ff646f6e65');
INSERT INTO millrace_history VALUES ('shop', 1798590838160000, 3, 1798590838014000, NULL, 'order.paid', X'64656164', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3031343334333931335a343a6e6f7465393a6e61c3af76652000ff', X'00ff64656164');
INSERT INTO millrace_history VALUES ('shop', 1798590838160000, 4, 1798590838015000, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3031353533313137325a343a6e6f7465393a6e61c3af76652000ff', X'00ff626568696e64');
INSERT INTO millrace_history VALUES ('shop', 1798590838160000, 6, 1798590838052000, NULL, 'order.paid', X'7265747279', X'62', NULL, X'31323a6d696c6c726163655f6b6579313a6232313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3035323338363839355a343a6e6f7465393a6e61c3af76652000ff', X'00ff7265747279');
INSERT INTO millrace_history VALUES ('shop', 1798590838384000, 13, 1798590838366000, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3336363535393239395a343a6e6f7465393a6e61c3af76652000ff', X'00ff706175736564');
INSERT INTO millrace_inbox VALUES (X'646f6e65', 'shop', 'ledger', 'order.paid', 'handled', 1798590838255000, NULL);
INSERT INTO millrace_inbox VALUES (X'646973636172646564', 'shop', 'ledger', 'order.paid', 'discarded', 1798590838346000, NULL);
INSERT INTO millrace_poison VALUES (1, 'shop', 'ledger', 'discarded', 'failed', 'order.paid', X'646973636172646564', X'', NULL, 11, X'49a8dfe84500c121b4e29e0510e2987cbe7842c7dc654562c6ade7757a54cbd6', X'746865206c656467657220686173206120627567', 1798590838211000, 1798590838346000, NULL);
INSERT INTO millrace_poison VALUES (2, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'6c61726765', X'', NULL, 262149, X'b6a393785aeabfbd67de1684ab15134d0b050f829fa9c39f87765bcda062eef8', X'746865206c656467657220686173206120627567', 1798590838241000, NULL, NULL);
INSERT INTO millrace_poison VALUES (3, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'64656164', X'6b00ff', 8758257911791809003, 6, X'e0d2a3b1d7e33f065361589297018f767a2d31ca2af9fb60c8a80bd45e5ac559', X'746865206c656467657220686173206120627567', 1798590838286000, NULL, NULL);
INSERT INTO millrace_poison_parts VALUES (1, 'metadata', 0, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3031333532313939395a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (1, 'payload', 0, X'00ff646973636172646564');
INSERT INTO millrace_poison_parts VALUES (1, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032362d31322d33305430303a33333a35382e3231313233333630335a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (1, 'id', 0, X'646973636172646564');
INSERT INTO millrace_poison_parts VALUES (2, 'id', 0, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (2, 'metadata', 0, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3032353331313930355a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (2, 'payload', 0, unhex(hex(zeroblob(262144)) || ''));
INSERT INTO millrace_poison_parts VALUES (2, 'payload', 1, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (2, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032362d31322d33305430303a33333a35382e3232353033393233335a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (3, 'id', 0, X'64656164');
INSERT INTO millrace_poison_parts VALUES (3, 'metadata', 0, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d33305430303a33333a35382e3031343334333931335a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (3, 'payload', 0, X'00ff64656164');
INSERT INTO millrace_poison_parts VALUES (3, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032362d31322d33305430303a33333a35382e3237383036323631345a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_decisions VALUES (X'726f6c6c6564206261636b', 'shop', 'order.paid', 'rolled_back', 1798590838418000, 1798590838412000);
INSERT INTO millrace_decisions VALUES (X'7072657061726564', 'shop', 'order.paid', 'unknown', NULL, 1798590838422000);
INSERT INTO millrace_barriers VALUES (X'7072657061726564', 'shop', 'order.paid', 'committed', 1798590838427000);
INSERT INTO millrace_turns VALUES ('clean/shop', 1798590868010000);
INSERT INTO millrace_turns VALUES ('clean-copy/shop', 1798590868010000);
INSERT INTO millrace_turns VALUES ('correlations/shop', 1798590808199000);
INSERT INTO millrace_audit VALUES (1, 'shop', 0, 1798590838012000, X'6f70657261746f72', 'pause', X'68616e646c6572206d61696c', 0, NULL, NULL);
INSERT INTO millrace_gates VALUES ('handler/shop/ledger', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_gates VALUES ('handler/shop/mail', 0, NULL, NULL, NULL, NULL, 0, NULL);
INSERT INTO millrace_instances VALUES ('shop', '01a2c45e-34f1-7a85-a74e-0cb4abd47252', X'766d', 2501, X'', 1798590838001712, 1798590838350000, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032362d31322d33305430303a33333a35382e3334393234393438395a222c2268616e646c65722f73686f702f6d61696c223a22323032362d31322d33305430303a33333a35382e3334393234393438395a222c226f7574626f782f73686f70223a22323032362d31322d33305430303a33333a35382e3334393234393438395a227d');
INSERT INTO millrace_instances VALUES ('shop', '01a2c45e-365e-76bb-8e07-40dd88c60e2c', X'766d', 2501, X'', 1798590838366449, 1798590838409000, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032362d31322d33305430303a33333a35382e3430363835373132365a222c2268616e646c65722f73686f702f6d61696c223a22323032362d31322d33305430303a33333a35382e3430363835373132365a222c226f7574626f782f73686f70223a22323032362d31322d33305430303a33333a35382e3430363835373132365a227d');
