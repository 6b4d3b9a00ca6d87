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
