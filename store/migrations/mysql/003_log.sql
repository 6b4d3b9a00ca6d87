-- A run that was killed may have dropped the old inbox already. Then this makes an empty one for the statements below.
CREATE TABLE IF NOT EXISTS millrace_inbox (
    old_id VARBINARY(255) PRIMARY KEY, service VARBINARY(100), handler VARBINARY(100), topic VARBINARY(100),
    outcome VARBINARY(20), handled_at BIGINT, attempts LONGBLOB
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;
-- An earlier release must neither read nor write the inbox from here on. This waits for its open transactions.
ALTER TABLE millrace_inbox RENAME COLUMN msg_id TO old_id;
-- Nor may it start a clean-up, which would delete history that a waiting message needs.
ALTER TABLE millrace_turns RENAME COLUMN chore TO name;

-- A renamed handler's name in the code, and when the handler last got a message that had no id of its own.
ALTER TABLE millrace_subscriptions ADD COLUMN renamed VARBINARY(100);
ALTER TABLE millrace_subscriptions ADD COLUMN no_id_at BIGINT;

-- The last tick that an operator fired.
ALTER TABLE millrace_schedules ADD COLUMN last_fired BIGINT;

-- What decided a prepared message, and the checks that had failed until then.
ALTER TABLE millrace_decisions ADD COLUMN decided_by VARBINARY(20);
ALTER TABLE millrace_decisions ADD COLUMN attempts LONGBLOB;

-- Work outside a transaction that one instance is doing now.
CREATE TABLE IF NOT EXISTS millrace_claims (
    id          BIGINT NOT NULL, -- a hash of the work's name
    token       BIGINT NOT NULL,
    ends_at     BIGINT NOT NULL,
    PRIMARY KEY (id)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- What each service does with a topic.
CREATE TABLE IF NOT EXISTS millrace_topics (
    service     VARBINARY(100) NOT NULL,
    topic       VARBINARY(100) NOT NULL,
    fact        VARBINARY(100) NOT NULL, -- 'sealed', or 'sent' if its config names the topic and it has sent a message
    PRIMARY KEY (fact, service, topic)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- How far each piece of long work has come.
CREATE TABLE IF NOT EXISTS millrace_marks (
    name        VARBINARY(255) NOT NULL,
    value       BIGINT NOT NULL,
    PRIMARY KEY (name)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;
INSERT IGNORE INTO millrace_marks (name, value) SELECT name, next_at FROM millrace_turns
    WHERE name = 'erasure' OR name LIKE 'correlations/%' OR name LIKE 'reconciled/%';
DELETE FROM millrace_turns WHERE name IN (SELECT name FROM millrace_marks) OR name LIKE 'inbox-cleaned-to/%';

-- No index has a lease's end, so that a claim changes no index.
-- With msg_id, log_id names the row of the history that has this row's metadata and payload.
-- The rows of an outbox take turns by topic.
-- An earlier release would misread those columns. Without the name "expiries" its claims fail.
ALTER TABLE millrace_queue ADD COLUMN leased_until BIGINT, ADD COLUMN log_id BIGINT, ADD COLUMN turn BIGINT,
    ADD KEY millrace_queue_turn (turn, id), RENAME COLUMN expiries TO takeovers;

-- A number lets a subscriber tell what it misses, and prev is that of the message before of its key.
-- The index of keys now finds the last message of a key.
ALTER TABLE millrace_queue ADD COLUMN number BIGINT, ADD COLUMN prev BIGINT;
ALTER TABLE millrace_history ADD COLUMN number BIGINT, ADD COLUMN prev BIGINT, ADD KEY millrace_history_number (number),
    DROP KEY millrace_history_key, ADD KEY millrace_history_key (msg_key, topic, service, sent_at, id);

-- A handler's row names its tenant by a hash. A gate has its handler's limits, and each instance's share of them.
ALTER TABLE millrace_queue ADD COLUMN tenant BIGINT;
ALTER TABLE millrace_gates ADD COLUMN shares LONGBLOB;
ALTER TABLE millrace_gates ADD COLUMN max_running BIGINT NOT NULL DEFAULT 0;
ALTER TABLE millrace_gates ADD COLUMN tenant_running BIGINT NOT NULL DEFAULT 0;
ALTER TABLE millrace_gates ADD COLUMN tenant_rate VARBINARY(255);

-- Which numbers were sent, up to 1024 in a row.
CREATE TABLE IF NOT EXISTS millrace_receipts (
    first_number BIGINT NOT NULL,
    last_number BIGINT NOT NULL,
    first_at    BIGINT NOT NULL,
    sent_at     BIGINT NOT NULL,
    service     VARBINARY(100) NOT NULL,
    address     BIGINT NOT NULL, -- a hash of the topic or exchange in the broker
    routing_key VARBINARY(255) NOT NULL,
    PRIMARY KEY (first_number),
    KEY millrace_receipts_sent (service, address, sent_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- Which numbers each subscription has got, and the additions that wait to be folded in.
CREATE TABLE IF NOT EXISTS millrace_ledgers (
    queue       VARBINARY(255) NOT NULL,
    created_at  BIGINT NOT NULL,
    asked_at    BIGINT NOT NULL,
    state       LONGBLOB NOT NULL,
    PRIMARY KEY (queue)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;
CREATE TABLE IF NOT EXISTS millrace_ledger_notes (
    id          BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    queue       VARBINARY(255) NOT NULL,
    note        LONGBLOB NOT NULL,
    KEY millrace_ledger_notes_queue (queue)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- If set, the payload is so large that it has stayed in the row of the queue that has the same id.
ALTER TABLE millrace_history ADD COLUMN large_size BIGINT;

-- A long run: when it began, until when it needs no attention, and how far it has come. And when an operator cancelled the message.
ALTER TABLE millrace_queue ADD COLUMN started_at BIGINT, ADD COLUMN busy_until BIGINT, ADD COLUMN progress BLOB, ADD COLUMN cancelled_at BIGINT;

-- The inbox moves to narrow records. A subscriber is one handler of one topic.
CREATE TABLE IF NOT EXISTS millrace_inbox_subscribers (
    id          INT NOT NULL UNIQUE,
    service     VARBINARY(100) NOT NULL,
    handler     VARBINARY(100) NOT NULL,
    topic       VARBINARY(100) NOT NULL,
    PRIMARY KEY (service, handler, topic)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;
CREATE TABLE IF NOT EXISTS millrace_inbox_records (
    handled_at  BIGINT NOT NULL,
    subscriber  INT NOT NULL,
    packed_id   VARBINARY(256) NOT NULL, -- 16 bytes for a UUID. Any other id of 16 bytes or more has a zero added.
    digest      VARBINARY(255), -- of the message, so that a second message with its id is noticed
    outcome     VARBINARY(20), -- NULL if it was handled
    attempts    LONGBLOB,
    PRIMARY KEY (packed_id, subscriber),
    KEY millrace_inbox_records_age (subscriber, handled_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;
/*M! SET STATEMENT max_statement_time = 0 FOR */ INSERT IGNORE INTO millrace_inbox_subscribers (id, service, handler, topic)
    SELECT CASE WHEN COUNT(*) OVER (PARTITION BY hashed) = 1 THEN hashed ELSE -CAST(ROW_NUMBER() OVER (ORDER BY service, handler, topic) AS SIGNED) END, service, handler, topic
    FROM (SELECT CAST(CAST(CONV(LEFT(SHA2(CONCAT_WS(' ', service, handler, topic), 256), 8), 16, 10) AS UNSIGNED) >> 1 AS SIGNED) AS hashed,
        service, handler, topic FROM (SELECT DISTINCT service, handler, topic FROM millrace_inbox) names) numbered;
/*M! SET STATEMENT max_statement_time = 0 FOR */ INSERT IGNORE INTO millrace_inbox_records (handled_at, subscriber, outcome, attempts, packed_id)
    SELECT handled_at, n.id, NULLIF(outcome, 'handled'), attempts, CASE WHEN LENGTH(old_id) < 16 THEN old_id
        WHEN old_id LIKE '________-____-____-____-____________' AND LENGTH(REPLACE(old_id, '-', '')) = 32 AND HEX(old_id) REGEXP '^(3[0-9]|6[1-6]|2D)*$'
        THEN UNHEX(REPLACE(old_id, '-', '')) ELSE CONCAT(old_id, X'00') END
    FROM millrace_inbox o STRAIGHT_JOIN millrace_inbox_subscribers n ON n.service = o.service AND n.handler = o.handler AND n.topic = o.topic;
DROP TABLE millrace_inbox;

-- The requests of each service, and the answers that have come.
CREATE TABLE IF NOT EXISTS millrace_answers (
    msg_id      VARBINARY(255) NOT NULL,
    topic       VARBINARY(100) NOT NULL,
    service     VARBINARY(100) NOT NULL,
    state       VARBINARY(20) NOT NULL, -- 'awaited', 'came' or 'erased'
    sealed      INT NOT NULL,
    key_digest  VARBINARY(8), -- by which an erasure finds the row
    digest      VARBINARY(255), -- of the request, so that another one with its id is refused
    metadata    LONGBLOB,
    payload     LONGBLOB,
    updated_at  BIGINT NOT NULL,
    PRIMARY KEY (msg_id, topic, service),
    KEY millrace_answers_age (service, updated_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;
