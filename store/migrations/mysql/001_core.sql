-- Times are microseconds since 1970 by the database's clock. What users wrote is stored as bytes.

CREATE TABLE IF NOT EXISTS millrace_migrations (
    version     INT NOT NULL,
    PRIMARY KEY (version)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- Every waiting message: outboxes, handlers' queues, prepared messages, compensations.
CREATE TABLE IF NOT EXISTS millrace_queue (
    id          BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    queue       VARBINARY(255) NOT NULL,
    due_at      BIGINT NOT NULL, -- when it may be claimed, or when its lease ends
    ready_at    BIGINT NOT NULL, -- when it first became due
    created_at  BIGINT NOT NULL,
    lease       BIGINT NOT NULL DEFAULT 0, -- 0 never claimed, -1 given back, else the holder's token
    crashes     INT NOT NULL DEFAULT 0,
    lane        BIGINT, -- a hash of queue, topic and key, for rows that keep an order
    size        BIGINT NOT NULL,
    reason      VARBINARY(20), -- why it was put off
    attempts    LONGBLOB,
    topic       VARBINARY(100) NOT NULL,
    msg_id      VARBINARY(255) NOT NULL,
    msg_key     VARBINARY(255),
    cause_id    VARBINARY(255),
    metadata    LONGBLOB NOT NULL,
    payload     LONGBLOB NOT NULL,
    KEY millrace_queue_due (queue, due_at, id),
    KEY millrace_queue_lane (lane, id),
    KEY millrace_queue_msg (msg_id)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- Whose turn it is in each lane: a queue row, or minus the id of a poison entry.
CREATE TABLE IF NOT EXISTS millrace_holders (
    lane        BIGINT NOT NULL,
    queue       VARBINARY(255) NOT NULL,
    holder      BIGINT NOT NULL,
    PRIMARY KEY (lane)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

CREATE TABLE IF NOT EXISTS millrace_subscriptions (
    queue       VARBINARY(255) NOT NULL,
    service     VARBINARY(100) NOT NULL,
    handler     VARBINARY(100) NOT NULL,
    topic       VARBINARY(100) NOT NULL,
    ordered     INT NOT NULL,
    recorded    INT NOT NULL, -- whether the handler writes to the inbox
    compensates INT NOT NULL DEFAULT 0,
    tags        LONGBLOB NOT NULL,
    transport   VARBINARY(20) NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (queue),
    KEY millrace_subscriptions_topic (topic)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

CREATE TABLE IF NOT EXISTS millrace_pauses (
    queue       VARBINARY(255) NOT NULL,
    since       BIGINT NOT NULL,
    PRIMARY KEY (queue)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- Outbox rows that the transport has taken.
CREATE TABLE IF NOT EXISTS millrace_history (
    service     VARBINARY(100) NOT NULL,
    sent_at     BIGINT NOT NULL,
    id          BIGINT NOT NULL,
    created_at  BIGINT NOT NULL,
    attempts    LONGBLOB,
    topic       VARBINARY(100) NOT NULL,
    msg_id      VARBINARY(255) NOT NULL,
    msg_key     VARBINARY(255),
    cause_id    VARBINARY(255),
    metadata    LONGBLOB NOT NULL,
    payload     LONGBLOB NOT NULL,
    PRIMARY KEY (service, sent_at, id),
    KEY millrace_history_msg (msg_id),
    KEY millrace_history_key (msg_key),
    KEY millrace_history_cause (cause_id)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

CREATE TABLE IF NOT EXISTS millrace_inbox (
    msg_id      VARBINARY(255) NOT NULL,
    service     VARBINARY(100) NOT NULL,
    handler     VARBINARY(100) NOT NULL,
    topic       VARBINARY(100) NOT NULL,
    outcome     VARBINARY(20) NOT NULL,
    handled_at  BIGINT NOT NULL,
    attempts    LONGBLOB,
    PRIMARY KEY (msg_id, service, handler, topic),
    KEY millrace_inbox_age (service, handled_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

CREATE TABLE IF NOT EXISTS millrace_poison (
    id          BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    service     VARBINARY(100) NOT NULL,
    handler     VARBINARY(100) NOT NULL, -- empty for a message that was never sent
    state       VARBINARY(20) NOT NULL,
    reason      VARBINARY(20) NOT NULL,
    topic       VARBINARY(100) NOT NULL,
    msg_id      VARBINARY(255) NOT NULL,
    msg_key     VARBINARY(255) NOT NULL,
    lane        BIGINT, -- set when it holds its key
    size        BIGINT NOT NULL,
    digest      VARBINARY(255) NOT NULL,
    error       LONGBLOB NOT NULL,
    created_at  BIGINT NOT NULL,
    resolved_at BIGINT,
    KEY millrace_poison_state (service, state, id),
    KEY millrace_poison_msg (msg_id),
    KEY millrace_poison_key (msg_key),
    KEY millrace_poison_age (service, resolved_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- The body of a poison entry, in pieces that fit any packet.
CREATE TABLE IF NOT EXISTS millrace_poison_parts (
    poison_id   BIGINT NOT NULL,
    part        VARBINARY(20) NOT NULL,
    seq         INT NOT NULL,
    data        LONGBLOB NOT NULL,
    PRIMARY KEY (poison_id, part, seq)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- What became of each prepared message.
CREATE TABLE IF NOT EXISTS millrace_decisions (
    msg_id      VARBINARY(255) NOT NULL,
    service     VARBINARY(100) NOT NULL,
    topic       VARBINARY(100) NOT NULL,
    decision    VARBINARY(20) NOT NULL,
    decided_at  BIGINT,
    PRIMARY KEY (msg_id, service, topic),
    KEY millrace_decisions_age (service, decided_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- Whether the work behind a prepared message was done in this database.
CREATE TABLE IF NOT EXISTS millrace_barriers (
    msg_id      VARBINARY(255) NOT NULL,
    service     VARBINARY(100) NOT NULL,
    topic       VARBINARY(100) NOT NULL,
    decision    VARBINARY(20) NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (msg_id, service, topic),
    KEY millrace_barriers_age (service, created_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- When each periodic chore is next due, so that one instance does it.
CREATE TABLE IF NOT EXISTS millrace_turns (
    chore       VARBINARY(255) NOT NULL,
    next_at     BIGINT NOT NULL,
    PRIMARY KEY (chore)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- What operators changed. An action has one row, and one more for each message that it touched.
CREATE TABLE IF NOT EXISTS millrace_audit (
    id          BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    service     VARBINARY(100) NOT NULL,
    action_id   BIGINT NOT NULL, -- 0, or the action that this message belongs to
    created_at  BIGINT NOT NULL,
    actor       VARBINARY(255) NOT NULL,
    action      VARBINARY(20) NOT NULL,
    target      LONGBLOB NOT NULL,
    messages    BIGINT NOT NULL,
    topic       VARBINARY(100),
    msg_id      VARBINARY(255),
    KEY millrace_audit_list (service, action_id, id),
    KEY millrace_audit_age (service, created_at),
    KEY millrace_audit_msg (msg_id)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- Trouble that is going on, so that it is announced once.
CREATE TABLE IF NOT EXISTS millrace_incidents (
    service     VARBINARY(100) NOT NULL,
    kind        VARBINARY(20) NOT NULL,
    subject     VARBINARY(255) NOT NULL,
    announced   INT NOT NULL,
    since       BIGINT NOT NULL,
    seen_at     BIGINT NOT NULL,
    newest_at   BIGINT NOT NULL, -- of its poison entries
    PRIMARY KEY (service, kind, subject)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;
