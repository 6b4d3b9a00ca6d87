-- What each handled message held, so that a second message with its id is noticed.
ALTER TABLE millrace_inbox ADD COLUMN digest VARBINARY(255);

-- A renamed handler's name in the code, and when the handler last got a message that had no id of its own.
ALTER TABLE millrace_subscriptions ADD COLUMN renamed VARBINARY(100);
ALTER TABLE millrace_subscriptions ADD COLUMN no_id_at BIGINT;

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
INSERT IGNORE INTO millrace_marks (name, value) SELECT chore, next_at FROM millrace_turns
    WHERE chore = 'erasure' OR chore LIKE 'correlations/%' OR chore LIKE 'inbox-cleaned-to/%' OR chore LIKE 'reconciled/%';
DELETE FROM millrace_turns WHERE chore IN (SELECT name FROM millrace_marks);

-- No index has a lease's end, so that a claim changes no index.
-- With msg_id, log_id names the row of the history that has this row's metadata and payload.
-- The rows of an outbox take turns by topic.
-- An earlier release would misread those columns. Without the name "expiries" its claims fail.
ALTER TABLE millrace_queue ADD COLUMN leased_until BIGINT, ADD COLUMN log_id BIGINT, ADD COLUMN turn BIGINT,
    ADD KEY millrace_queue_turn (turn, id), RENAME COLUMN expiries TO takeovers;
