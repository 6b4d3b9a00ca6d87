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
    PRIMARY KEY (queue)
);

-- Handlers that an instance cannot subscribe to the transport.
CREATE TABLE millrace_disconnects (
    queue       TEXT NOT NULL,
    seen_at     INTEGER NOT NULL,
    error       BLOB NOT NULL,
    PRIMARY KEY (queue)
);

-- What the handler's queue in the broker is bound to. NULL until that is known.
ALTER TABLE millrace_subscriptions ADD COLUMN binding BLOB;

-- How often a row's lease has run out, and why the row last waited without using an attempt.
ALTER TABLE millrace_queue ADD COLUMN expiries INTEGER NOT NULL DEFAULT 0;
ALTER TABLE millrace_queue ADD COLUMN last_wait BLOB;

INSERT INTO millrace_migrations (version) VALUES (2);
INSERT INTO millrace_queue VALUES (11, 'handler/shop/ledger', 1798375372607000, 1798371772453000, 1798371772453000, -1, 0, 1342919749368926255, 89, 'retry', X'5b7b226e756d626572223a312c226174223a22323032362d31322d32375431313a34323a35322e3630353730343130345a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a317d5d', 'order.paid', X'7265747279', X'62', NULL, X'31323a6d696c6c726163655f6b6579313a6232313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3432393234353538335a343a6e6f7465393a6e61c3af76652000ff', X'00ff7265747279', 0, NULL);
INSERT INTO millrace_queue VALUES (12, 'handler/shop/ledger', 9223372036854775807, 1798371772538000, 1798371772538000, 0, 0, 8758257911791809003, 93, NULL, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3431313231343330315a343a6e6f7465393a6e61c3af76652000ff', X'00ff626568696e64', 0, NULL);
INSERT INTO millrace_queue VALUES (14, 'handler/shop/mail', 1798371772670000, 1798371772670000, 1798371772670000, 0, 0, NULL, 78, NULL, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3634343338313539385a343a6e6f7465393a6e61c3af76652000ff', X'00ff706175736564', 0, NULL);
INSERT INTO millrace_queue VALUES (16, 'prepared/shop', 1798375372765000, 1798375372765000, 1798371772764000, 0, 0, NULL, 101, NULL, NULL, 'order.paid', X'7072657061726564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3736343334303436355a31383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff7072657061726564', 0, NULL);
INSERT INTO millrace_queue VALUES (17, 'outbox/shop', 1798375372776000, 1798375372776000, 1798371772775000, 0, 0, NULL, 99, NULL, NULL, 'order.paid', X'64656c61796564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3737353438303637355a31383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff64656c61796564', 0, NULL);
INSERT INTO millrace_queue VALUES (18, 'outbox/shop', 1798371772780000, 1798371772780000, 1798371772780000, 0, 0, 7143818504551638055, 93, NULL, NULL, 'order.paid', X'70656e64696e67', X'61', NULL, X'31323a6d696c6c726163655f6b6579313a6132313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3738303735373035395a343a6e6f7465393a6e61c3af76652000ff', X'00ff70656e64696e67', 0, NULL);
INSERT INTO millrace_holders VALUES (1342919749368926255, 'handler/shop/ledger', 11);
INSERT INTO millrace_holders VALUES (8758257911791809003, 'handler/shop/ledger', -2);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/ledger', 'shop', 'ledger', 'order.paid', 1, 1, 0, X'', 'sql', 1798371772366000, NULL);
INSERT INTO millrace_subscriptions VALUES ('handler/shop/mail', 'shop', 'mail', 'order.shipped', 0, 1, 0, X'', 'sql', 1798371772380000, NULL);
INSERT INTO millrace_pauses VALUES ('handler/shop/mail', 1798371772398000);
INSERT INTO millrace_history VALUES ('shop', 1798371772512000, 1, 1798371772402000, NULL, 'order.paid', X'646f6e65', X'61', NULL, X'31323a6d696c6c726163655f6b6579313a6132313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3430313934373631315a343a6e6f7465393a6e61c3af76652000ff', X'00ff646f6e65');
INSERT INTO millrace_history VALUES ('shop', 1798371772512000, 2, 1798371772405000, NULL, 'order.paid', X'646973636172646564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3430353433323730325a343a6e6f7465393a6e61c3af76652000ff', X'00ff646973636172646564');
INSERT INTO millrace_history VALUES ('shop', 1798371772512000, 3, 1798371772410000, NULL, 'order.paid', X'64656164', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3430393730323234385a343a6e6f7465393a6e61c3af76652000ff', X'00ff64656164');
INSERT INTO millrace_history VALUES ('shop', 1798371772512000, 5, 1798371772422000, NULL, 'order.paid', X'6c61726765', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3432313931333232395a343a6e6f7465393a6e61c3af76652000ff', unhex(hex(zeroblob(262144)) || '6c61726765'));
INSERT INTO millrace_history VALUES ('shop', 1798371772512000, 6, 1798371772429000, NULL, 'order.paid', X'7265747279', X'62', NULL, X'31323a6d696c6c726163655f6b6579313a6232313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3432393234353538335a343a6e6f7465393a6e61c3af76652000ff', X'00ff7265747279');
INSERT INTO millrace_history VALUES ('shop', 1798371772568000, 4, 1798371772411000, NULL, 'order.paid', X'626568696e64', X'6b00ff', NULL, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3431313231343330315a343a6e6f7465393a6e61c3af76652000ff', X'00ff626568696e64');
INSERT INTO millrace_history VALUES ('shop', 1798371772683000, 13, 1798371772644000, NULL, 'order.shipped', X'706175736564', NULL, NULL, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3634343338313539385a343a6e6f7465393a6e61c3af76652000ff', X'00ff706175736564');
INSERT INTO millrace_inbox VALUES (X'646f6e65', 'shop', 'ledger', 'order.paid', 'handled', 1798371772525000, NULL);
INSERT INTO millrace_inbox VALUES (X'646973636172646564', 'shop', 'ledger', 'order.paid', 'discarded', 1798371772625000, NULL);
INSERT INTO millrace_poison VALUES (1, 'shop', 'ledger', 'discarded', 'failed', 'order.paid', X'646973636172646564', X'', NULL, 11, X'49a8dfe84500c121b4e29e0510e2987cbe7842c7dc654562c6ade7757a54cbd6', X'746865206c656467657220686173206120627567', 1798371772545000, 1798371772625000);
INSERT INTO millrace_poison VALUES (2, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'64656164', X'6b00ff', 8758257911791809003, 6, X'e0d2a3b1d7e33f065361589297018f767a2d31ca2af9fb60c8a80bd45e5ac559', X'746865206c656467657220686173206120627567', 1798371772575000, NULL);
INSERT INTO millrace_poison VALUES (3, 'shop', 'ledger', 'open', 'failed', 'order.paid', X'6c61726765', X'', NULL, 262149, X'b6a393785aeabfbd67de1684ab15134d0b050f829fa9c39f87765bcda062eef8', X'746865206c656467657220686173206120627567', 1798371772591000, NULL);
INSERT INTO millrace_poison_parts VALUES (1, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032362d31322d32375431313a34323a35322e3533373838333630395a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (1, 'id', 0, X'646973636172646564');
INSERT INTO millrace_poison_parts VALUES (1, 'metadata', 0, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3430353433323730325a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (1, 'payload', 0, X'00ff646973636172646564');
INSERT INTO millrace_poison_parts VALUES (2, 'id', 0, X'64656164');
INSERT INTO millrace_poison_parts VALUES (2, 'metadata', 0, X'31323a6d696c6c726163655f6b6579333a6b00ff32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3430393730323234385a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (2, 'payload', 0, X'00ff64656164');
INSERT INTO millrace_poison_parts VALUES (2, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032362d31322d32375431313a34323a35322e3535333136313236365a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (3, 'id', 0, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (3, 'metadata', 0, X'32313a6d696c6c726163655f7075626c69736865645f617433303a323032362d31322d32375431313a34323a35322e3432313931333232395a343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (3, 'payload', 0, unhex(hex(zeroblob(262144)) || ''));
INSERT INTO millrace_poison_parts VALUES (3, 'payload', 1, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (3, 'attempts', 0, X'5b7b226e756d626572223a312c226174223a22323032362d31322d32375431313a34323a35322e3538323137383838315a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_decisions VALUES (X'726f6c6c6564206261636b', 'shop', 'order.paid', 'rolled_back', 1798371772753000);
INSERT INTO millrace_decisions VALUES (X'7072657061726564', 'shop', 'order.paid', 'unknown', NULL);
INSERT INTO millrace_barriers VALUES (X'7072657061726564', 'shop', 'order.paid', 'committed', 1798371772768000);
INSERT INTO millrace_turns VALUES ('clean/shop', 1798371802391000);
INSERT INTO millrace_audit VALUES (1, 'shop', 0, 1798371772398000, X'6f70657261746f72', 'pause', X'68616e646c6572206d61696c', 0, NULL, NULL);
