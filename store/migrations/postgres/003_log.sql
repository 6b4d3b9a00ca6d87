-- What each handled message held, so that a second message with its id is noticed.
ALTER TABLE millrace_inbox ADD COLUMN digest bytea;

-- A renamed handler's name in the code, and when the handler last got a message that had no id of its own.
ALTER TABLE millrace_subscriptions ADD COLUMN renamed text COLLATE "C";
ALTER TABLE millrace_subscriptions ADD COLUMN no_id_at bigint;

-- Work outside a transaction that one instance is doing now.
CREATE TABLE millrace_claims (
    id          bigint NOT NULL, -- a hash of the work's name
    token       bigint NOT NULL,
    ends_at     bigint NOT NULL,
    PRIMARY KEY (id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- What each service does with a topic.
CREATE TABLE millrace_topics (
    service     text COLLATE "C" NOT NULL,
    topic       text COLLATE "C" NOT NULL,
    fact        text COLLATE "C" NOT NULL, -- 'sealed', or 'sent' if its config names the topic and it has sent a message
    PRIMARY KEY (fact, service, topic)
);

-- How far each piece of long work has come.
CREATE TABLE millrace_marks (
    name        text COLLATE "C" NOT NULL,
    value       bigint NOT NULL,
    PRIMARY KEY (name)
);
INSERT INTO millrace_marks (name, value) SELECT chore, next_at FROM millrace_turns
    WHERE chore = 'erasure' OR chore LIKE 'correlations/%' OR chore LIKE 'inbox-cleaned-to/%' OR chore LIKE 'reconciled/%';
DELETE FROM millrace_turns WHERE chore IN (SELECT name FROM millrace_marks);

-- No index has a lease's end, so that a claim changes no index. That needs free space in each page.
ALTER TABLE millrace_queue SET (fillfactor = 50);
ALTER TABLE millrace_queue ADD COLUMN leased_until bigint;
-- With msg_id, the row of the history that has this row's metadata and payload.
ALTER TABLE millrace_queue ADD COLUMN log_id bigint;
-- The rows of an outbox take turns by topic.
ALTER TABLE millrace_queue ADD COLUMN turn bigint;
CREATE INDEX millrace_queue_turn ON millrace_queue (turn, (id + 0)) WHERE turn IS NOT NULL;
-- An earlier release would misread those columns. Without this name its claims fail.
ALTER TABLE millrace_queue RENAME COLUMN expiries TO takeovers;
