-- What each handled message held, so that a second message with its id is noticed.
ALTER TABLE millrace_inbox ADD COLUMN digest BLOB;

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
INSERT INTO millrace_marks (name, value) SELECT chore, next_at FROM millrace_turns
    WHERE chore = 'erasure' OR chore LIKE 'correlations/%' OR chore LIKE 'inbox-cleaned-to/%' OR chore LIKE 'reconciled/%';
DELETE FROM millrace_turns WHERE chore IN (SELECT name FROM millrace_marks);

-- No index has a lease's end, so that a claim changes no index.
ALTER TABLE millrace_queue ADD COLUMN leased_until INTEGER;
-- With msg_id, the row of the history that has this row's metadata and payload.
ALTER TABLE millrace_queue ADD COLUMN log_id INTEGER;
-- The rows of an outbox take turns by topic.
ALTER TABLE millrace_queue ADD COLUMN turn INTEGER;
CREATE INDEX millrace_queue_turn ON millrace_queue (turn, id) WHERE turn IS NOT NULL;
-- An earlier release would misread those columns. Without this name its claims fail.
ALTER TABLE millrace_queue RENAME COLUMN expiries TO takeovers;
