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
