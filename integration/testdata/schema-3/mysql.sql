-- Written by TestDumpsOpenWholeAndDrain with -update. Do not edit.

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

INSERT INTO millrace_migrations (version) VALUES (1);
-- When each handler may next start a message, over all instances.
CREATE TABLE IF NOT EXISTS millrace_gates (
    queue       VARBINARY(255) NOT NULL,
    next_start  BIGINT NOT NULL DEFAULT 0, -- the earliest start that the rate limit allows
    open_since  BIGINT, -- set while the breaker is open
    next_probe  BIGINT,
    error       LONGBLOB, -- the last failure that the breaker saw
    rate        VARBINARY(255), -- the configured limit, such as 20/s, for operators to see
    failures    BIGINT NOT NULL DEFAULT 0, -- how many open the breaker, or 0
    stock_topic VARBINARY(255), -- set for a handler on a stock router, which has no subscription
    PRIMARY KEY (queue)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- Handlers that an instance cannot subscribe to the transport.
CREATE TABLE IF NOT EXISTS millrace_disconnects (
    queue       VARBINARY(255) NOT NULL,
    seen_at     BIGINT NOT NULL,
    error       LONGBLOB NOT NULL,
    PRIMARY KEY (queue)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- One row for each cron schedule. Moving next_tick and publishing that tick are one transaction.
CREATE TABLE IF NOT EXISTS millrace_schedules (
    service     VARBINARY(100) NOT NULL,
    name        VARBINARY(100) NOT NULL,
    topic       VARBINARY(100) NOT NULL,
    expression  LONGBLOB NOT NULL,
    catch_up_all    INT NOT NULL,
    catch_up_within BIGINT NOT NULL,
    digest      BIGINT NOT NULL, -- of the four columns above
    next_tick   BIGINT NOT NULL,
    last_tick   BIGINT,
    retry_at    BIGINT, -- set while next_tick waits after a failure
    paused_at   BIGINT,
    paused_by   LONGBLOB,
    fire_tick   BIGINT, -- a tick that an operator has asked for
    error       LONGBLOB NOT NULL,
    PRIMARY KEY (service, name)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- The heartbeat of each instance.
CREATE TABLE IF NOT EXISTS millrace_instances (
    service     VARBINARY(100) NOT NULL,
    id          VARBINARY(100) NOT NULL,
    host        LONGBLOB NOT NULL,
    pid         BIGINT NOT NULL,
    version     LONGBLOB NOT NULL,
    started_at  BIGINT NOT NULL,
    seen_at     BIGINT NOT NULL,
    roles       LONGBLOB NOT NULL, -- JSON: what it runs, and when it stopped running each
    PRIMARY KEY (service, id)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- What the handler's queue in the broker is bound to. NULL until that is known.
ALTER TABLE millrace_subscriptions ADD COLUMN binding LONGBLOB;

-- How often a row's lease has run out, and why the row last waited without using an attempt.
ALTER TABLE millrace_queue ADD COLUMN expiries INT NOT NULL DEFAULT 0, ADD COLUMN last_wait LONGBLOB;

-- The instances of sagas, and what their participants have done and undone.
CREATE TABLE IF NOT EXISTS millrace_sagas (
    service     VARBINARY(100) NOT NULL,
    saga        VARBINARY(120) NOT NULL,
    id          VARBINARY(255) NOT NULL,
    status      VARBINARY(20) NOT NULL,
    version     INT NOT NULL, -- of the state
    state       LONGBLOB NOT NULL,
    progress    LONGBLOB NOT NULL, -- steps, timers and the last messages
    created_at  BIGINT NOT NULL,
    updated_at  BIGINT NOT NULL,
    ended_at    BIGINT,
    PRIMARY KEY (service, saga, id),
    KEY millrace_sagas_list (service, saga, status, updated_at, id),
    KEY millrace_sagas_age (service, ended_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- Who paused a queue, and when a message was prepared. The first release leaves both NULL.
ALTER TABLE millrace_pauses ADD COLUMN actor LONGBLOB;
ALTER TABLE millrace_decisions ADD COLUMN prepared_at BIGINT;

-- The replays and discards that operators have started.
CREATE TABLE IF NOT EXISTS millrace_jobs (
    id          BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,
    service     VARBINARY(100) NOT NULL,
    action      VARBINARY(20) NOT NULL,
    actor       VARBINARY(255) NOT NULL,
    target      LONGBLOB NOT NULL,
    state       VARBINARY(20) NOT NULL,
    stopped_by  VARBINARY(255),
    rate        DOUBLE NOT NULL,
    matched     BIGINT NOT NULL,
    done        BIGINT NOT NULL DEFAULT 0,
    skipped     BIGINT NOT NULL DEFAULT 0,
    audit_id    BIGINT NOT NULL DEFAULT 0,
    created_at  BIGINT NOT NULL,
    next_at     BIGINT NOT NULL, -- the earliest time for the next batch
    takeover_at BIGINT, -- when any process may take it, or NULL once nothing is left to do
    ended_at    BIGINT,
    problems    LONGBLOB,
    fates       LONGBLOB, -- what became of the messages, once that is final
    entries     LONGBLOB NOT NULL,
    KEY millrace_jobs_due (service, takeover_at),
    KEY millrace_jobs_age (service, ended_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- The job that resolved a poison entry.
ALTER TABLE millrace_poison ADD COLUMN job_id BIGINT, ADD KEY millrace_poison_job (job_id);

-- An index of the history by correlation id. Clean-up fills it.
CREATE TABLE IF NOT EXISTS millrace_correlations (
    correlation VARBINARY(255) NOT NULL,
    service     VARBINARY(100) NOT NULL,
    sent_at     BIGINT NOT NULL,
    msg_id      VARBINARY(255) NOT NULL,
    PRIMARY KEY (correlation, service, sent_at, msg_id),
    KEY millrace_correlations_age (service, sent_at)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- Handlers whose first registration asked for a backfill.
CREATE TABLE IF NOT EXISTS millrace_backfills (
    queue       VARBINARY(255) NOT NULL,
    phase       VARBINARY(20) NOT NULL,
    started_at  BIGINT NOT NULL,
    since_at    BIGINT NOT NULL,
    until_at    BIGINT,
    read_at     BIGINT NOT NULL, -- with read_id, the last row of the history that it is done with
    read_id     BIGINT NOT NULL DEFAULT 0,
    copied      BIGINT NOT NULL DEFAULT 0,
    error       LONGBLOB,
    PRIMARY KEY (queue)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

INSERT INTO millrace_migrations (version) VALUES (2);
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

INSERT INTO millrace_migrations (version) VALUES (3);
INSERT INTO millrace_queue VALUES (6, X'6f7574626f782f62616e6b', 1799046720411160, 1799046720411160, 1799043120410160, 0, 0, NULL, 215, NULL, NULL, X'636172642e63686172676564', X'6c617465', NULL, NULL, X'4018f77c2faf9e5a5431323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31373a6d696c6c726163655f646561646c696e6533303a323032372d30312d30345430373a31333a30302e3430393530333638375a31383a6d696c6c726163655f756e6f726465726564313a31', X'ff4d525302026b3163d11e39907614a88c4ca7e1c56c381c89b787cee71b59ab1820da33deabc78703f1c1748457bee834d49374d600ec384ec798236b49e4b464bc', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (22, X'68616e646c65722f62616e6b2f63617368', 1799046720583589, 1799046720583589, 1799043120582589, 0, 0, NULL, 307, X'74696d6572', NULL, X'736167612e62616e6b2e63617368', X'30316132646635332d376463362d373838342d393437632d656364363133323066343734', NULL, X'30316132646635332d376439302d373131622d396430332d353535373330316664613636', X'4018f77c2fb9ef09b231323a636175736174696f6e5f696433363a30316132646635332d376439302d373131622d396430332d35353537333031666461363631343a636f7272656c6174696f6e5f696433363a30316132646635332d376430322d376630642d616632622d34633333663161366634366231383a6d696c6c726163655f736167615f63616c6c38303a69643d41266e616d653d646561646c696e652b6f662b617070726f76616c26746f6b656e3d30316132646635332d376434362d376365332d616134632d37386630363365373238646626756e646f3d3031393a6d696c6c726163655f736167615f6576656e74353a74696d6572', X'', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (23, X'68616e646c65722f62616e6b2f63617264', 1799046720591737, 1799046720591737, 1799043120590737, 0, 0, NULL, 307, X'74696d6572', NULL, X'736167612e62616e6b2e63617264', X'30316132646635332d376463652d373064372d616565612d373839393465363836323465', NULL, X'30316132646635332d376438662d376531642d613230312d373763623336616535613938', X'4018f77c2fba61723731323a636175736174696f6e5f696433363a30316132646635332d376438662d376531642d613230312d37376362333661653561393831343a636f7272656c6174696f6e5f696433363a30316132646635332d376366662d376563322d393931312d66336439343335666365396331383a6d696c6c726163655f736167615f63616c6c38303a69643d41266e616d653d646561646c696e652b6f662b617070726f76616c26746f6b656e3d30316132646635332d376434362d373331642d393337342d36313833373066643434363326756e646f3d3031393a6d696c6c726163655f736167615f6576656e74353a74696d6572', X'', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (29, X'73656e742f73686f70', 4613485061548202674, 1799043120757693, 1799043120757693, 2, 0, NULL, 262217, NULL, NULL, X'6f726465722e70616964', X'', NULL, NULL, X'', CONCAT(REPEAT(X'00', 262144), X'6c61726765'), 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (33, X'68616e646c65722f73686f702f6c6564676572', 9223372036854775807, 1799043120813329, 1799043120813329, 0, 0, 8758257911791809003, 93, NULL, NULL, X'6f726465722e70616964', X'626568696e64', X'6b00ff', NULL, X'', X'', 0, NULL, NULL, 27, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (35, X'68616e646c65722f73686f702f6c6564676572', 1799046720862808, 1799043120838748, 1799043120838748, -1, 0, 1342919749368926255, 89, X'7265747279', X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31323a30302e3835383939393038375a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a317d5d', X'6f726465722e70616964', X'7265747279', X'62', NULL, X'', X'', 0, NULL, NULL, 30, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (37, X'68616e646c65722f73686f702f6d61696c', 1799043120946473, 1799043120946473, 1799043120946473, 0, 0, NULL, 78, NULL, NULL, X'6f726465722e73686970706564', X'706175736564', NULL, NULL, X'', X'', 0, NULL, NULL, 36, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (39, X'70726570617265642f73686f70', 1799046720973973, 1799046720973973, 1799043120972973, 0, 0, NULL, 100, NULL, NULL, X'6f726465722e70616964', X'7072657061726564', NULL, NULL, X'4018f77c2fd12b950231383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff7072657061726564', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (40, X'6f7574626f782f73686f70', 1799046720976908, 1799046720976908, 1799043120975908, 0, 0, NULL, 99, NULL, NULL, X'6f726465722e70616964', X'64656c61796564', NULL, NULL, X'4018f77c2fd16072ce31383a6d696c6c726163655f756e6f726465726564313a31343a6e6f7465393a6e61c3af76652000ff', X'00ff64656c61796564', 0, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_queue VALUES (41, X'6f7574626f782f73686f70', 1799043120976548, 1799043120976548, 1799043120976548, 0, 0, 7143818504551638055, 93, NULL, NULL, X'6f726465722e70616964', X'70656e64696e67', X'61', NULL, X'4018f77c2fd169cccf31323a6d696c6c726163655f6b6579313a61343a6e6f7465393a6e61c3af76652000ff', X'00ff70656e64696e67', 0, NULL, NULL, NULL, 7619273034520592385, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO millrace_holders VALUES (1342919749368926255, X'68616e646c65722f73686f702f6c6564676572', 35);
INSERT INTO millrace_holders VALUES (8758257911791809003, X'68616e646c65722f73686f702f6c6564676572', -5);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f62616e6b2f626f6f6b73', X'62616e6b', X'626f6f6b73', X'636172642e63686172676564', 0, 1, 0, X'', X'73716c', 1799043120133820, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f62616e6b2f63617264', X'62616e6b', X'63617264', X'736167612e62616e6b2e63617264', 0, 1, 0, X'', X'73716c', 1799043120153927, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f62616e6b2f636172642d686f6c64', X'62616e6b', X'636172642d686f6c64', X'636172642e686f6c64', 0, 1, 0, X'', X'73716c', 1799043120178055, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f62616e6b2f636172642d686f6c642e756e646f', X'62616e6b', X'636172642d686f6c642e756e646f', X'636172642e72656c65617365', 0, 1, 0, X'', X'73716c', 1799043120194536, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f62616e6b2f636172642e636172642e676976656e', X'62616e6b', X'636172642e636172642e676976656e', X'636172642e676976656e', 0, 1, 0, X'', X'73716c', 1799043120170401, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f62616e6b2f63617368', X'62616e6b', X'63617368', X'736167612e62616e6b2e63617368', 0, 1, 0, X'', X'73716c', 1799043120206392, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f62616e6b2f636173682d686f6c64', X'62616e6b', X'636173682d686f6c64', X'636173682e686f6c64', 0, 1, 0, X'', X'73716c', 1799043120285732, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f62616e6b2f636173682d686f6c642e756e646f', X'62616e6b', X'636173682d686f6c642e756e646f', X'636173682e72656c65617365', 0, 1, 0, X'', X'73716c', 1799043120306995, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f62616e6b2f636173682e636173682e676976656e', X'62616e6b', X'636173682e636173682e676976656e', X'636173682e676976656e', 0, 1, 0, X'', X'73716c', 1799043120258178, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f62616e6b2f7265706f7274', X'62616e6b', X'7265706f7274', X'686f75722e636c6f736564', 0, 1, 0, X'', X'73716c', 1799043120143386, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f73686f702f6c6564676572', X'73686f70', X'6c6564676572', X'6f726465722e70616964', 1, 1, 0, X'', X'73716c', 1799043120713352, NULL, X'', NULL);
INSERT INTO millrace_subscriptions VALUES (X'68616e646c65722f73686f702f6d61696c', X'73686f70', X'6d61696c', X'6f726465722e73686970706564', 0, 1, 0, X'', X'73716c', 1799043120720670, NULL, X'', NULL);
INSERT INTO millrace_pauses VALUES (X'68616e646c65722f73686f702f6d61696c', 1799043120736183, X'6f70657261746f72');
INSERT INTO millrace_history VALUES (X'62616e6b', 1799043120416143, 1, 1799043120385668, NULL, X'636172642e676976656e', X'30316132646635332d376366662d376563322d393931312d663364393433356663653963', NULL, NULL, X'4018f77c2fae1926e931323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'ff4d525302026b31a5007c6e6f8e72e6c703d22b3fe5d156b72016710bdf60ac59de7751eea84b4fa26949649d5684dc59fe94464f07a9a0c0a059c3860f8ab045ac03991b73e69acd2f6484b52a3d03176be5a69e85', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'62616e6b', 1799043120416143, 2, 1799043120387668, NULL, X'636173682e676976656e', X'30316132646635332d376430322d376630642d616632622d346333336631613666343662', NULL, NULL, X'4018f77c2fae4704a231323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'7b224f72646572223a2241222c2252656365697074223a22227d', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'62616e6b', 1799043120448478, 4, 1799043120404315, NULL, X'636172642e63686172676564', X'7365616c6564', NULL, NULL, X'4018f77c2faf3c74b331323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'ff4d525302026b314c497d5621e080a4b80228552cf6becfcc00bb963eca039d7e132498343a5cfda3774479bf7779e329208e355e34042a03bd1f2ae934103deba62fe6', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'62616e6b', 1799043120448478, 5, 1799043120407033, NULL, X'636172642e63686172676564', X'64726f70706564', NULL, NULL, X'4018f77c2faf63b5ff31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e', X'ff4d525302026b312b3495a19ce39989a70b0a2f6286990aa9e96b647cd90e5e1d03e0f90116ce090933f752f8c77cfcb8c469e9146d025225c758386dd33ecc8debe36474', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'62616e6b', 1799043120497861, 12, 1799043120455480, NULL, X'636172642e686f6c64', X'30316132646635332d376434362d373337312d386535652d353533623563663037333537', NULL, X'30316132646635332d376366662d376563322d393931312d663364393433356663653963', X'4018f77c2fb24926ba31323a636175736174696f6e5f696433363a30316132646635332d376366662d376563322d393931312d66336439343335666365396331323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132646635332d376366662d376563322d393931312d66336439343335666365396331383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636172642d686f6c6426746f6b656e3d30316132646635332d376434362d373331642d393337342d36313833373066643434363326756e646f3d3032323a6d696c6c726163655f736167615f7265706c795f746f31343a736167612e62616e6b2e63617264', X'ff4d525302026b3141725526990702cc1ee324b255e27442e1d4461d92ebc4bdc4a3cbfbbb5e7ac123307cd1a6c536567f95615c55c415b87f46e817149204af57824ad432d96a067040481380ebccf3e3427559d407', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'62616e6b', 1799043120497861, 13, 1799043120456363, NULL, X'636173682e686f6c64', X'30316132646635332d376434362d376439362d393835302d363630303132366261333837', NULL, X'30316132646635332d376430322d376630642d616632622d346333336631613666343662', X'4018f77c2fb2532f2631323a636175736174696f6e5f696433363a30316132646635332d376430322d376630642d616632622d34633333663161366634366231323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132646635332d376430322d376630642d616632622d34633333663161366634366231383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636173682d686f6c6426746f6b656e3d30316132646635332d376434362d376365332d616134632d37386630363365373238646626756e646f3d3032323a6d696c6c726163655f736167615f7265706c795f746f31343a736167612e62616e6b2e63617368', X'7b224f72646572223a2241222c2252656365697074223a22227d', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'62616e6b', 1799043120556192, 18, 1799043120528218, NULL, X'736167612e62616e6b2e63617368', X'30316132646635332d376439302d373131622d396430332d353535373330316664613636', NULL, X'30316132646635332d376434362d376439362d393835302d363630303132366261333837', X'4018f77c2fb6afc59231323a636175736174696f6e5f696433363a30316132646635332d376434362d376439362d393835302d36363030313236626133383731323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132646635332d376430322d376630642d616632622d34633333663161366634366231383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636173682d686f6c6426746f6b656e3d30316132646635332d376434362d376365332d616134632d37386630363365373238646626756e646f3d3031393a6d696c6c726163655f736167615f6576656e74343a646f6e65', X'7b224f72646572223a2241222c2252656365697074223a22522d41227d', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'62616e6b', 1799043120556192, 19, 1799043120528333, NULL, X'736167612e62616e6b2e63617264', X'30316132646635332d376438662d376531642d613230312d373763623336616535613938', NULL, X'30316132646635332d376434362d373337312d386535652d353533623563663037333537', X'4018f77c2fb6ae104331323a636175736174696f6e5f696433363a30316132646635332d376434362d373337312d386535652d35353362356366303733353731323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e31343a636f7272656c6174696f6e5f696433363a30316132646635332d376366662d376563322d393931312d66336439343335666365396331383a6d696c6c726163655f736167615f63616c6c36393a69643d41266e616d653d636172642d686f6c6426746f6b656e3d30316132646635332d376434362d373331642d393337342d36313833373066643434363326756e646f3d3031393a6d696c6c726163655f736167615f6576656e74343a646f6e65', X'ff4d525302026b316e48cd61543271b71cff46d28e5046f1d679560b8481f1446bad9b3546372146178efe0a9a5954cc2b78283fa3631e53203a493126ea1e32f497424dc666806d8729ecd902e841aa28a1d522061ad17a82', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'73686f70', 1799043120757880, 25, 1799043120744325, NULL, X'6f726465722e70616964', X'646973636172646564', NULL, NULL, X'4018f77c2fc37e118d343a6e6f7465393a6e61c3af76652000ff', X'00ff646973636172646564', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'73686f70', 1799043120787657, 24, 1799043120740349, NULL, X'6f726465722e70616964', X'646f6e65', X'61', NULL, X'4018f77c2fc355881631323a6d696c6c726163655f6b6579313a61343a6e6f7465393a6e61c3af76652000ff', X'00ff646f6e65', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'73686f70', 1799043120814770, 26, 1799043120748899, NULL, X'6f726465722e70616964', X'64656164', X'6b00ff', NULL, X'4018f77c2fc3d25deb31323a6d696c6c726163655f6b6579333a6b00ff343a6e6f7465393a6e61c3af76652000ff', X'00ff64656164', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'73686f70', 1799043120814770, 27, 1799043120754328, NULL, X'6f726465722e70616964', X'626568696e64', X'6b00ff', NULL, X'4018f77c2fc42a56a731323a6d696c6c726163655f6b6579333a6b00ff343a6e6f7465393a6e61c3af76652000ff', X'00ff626568696e64', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'73686f70', 1799043120814770, 29, 1799043120757693, NULL, X'6f726465722e70616964', X'6c61726765', NULL, NULL, X'4018f77c2fc441afac343a6e6f7465393a6e61c3af76652000ff', X'', NULL, NULL, 262217);
INSERT INTO millrace_history VALUES (X'73686f70', 1799043120839387, 30, 1799043120784282, NULL, X'6f726465722e70616964', X'7265747279', X'62', NULL, X'4018f77c2fc5f4255e31323a6d696c6c726163655f6b6579313a62343a6e6f7465393a6e61c3af76652000ff', X'00ff7265747279', NULL, NULL, NULL);
INSERT INTO millrace_history VALUES (X'73686f70', 1799043120946937, 36, 1799043120929395, NULL, X'6f726465722e73686970706564', X'706175736564', NULL, NULL, X'4018f77c2fce9a5b75343a6e6f7465393a6e61c3af76652000ff', X'00ff706175736564', NULL, NULL, NULL);
INSERT INTO millrace_poison VALUES (1, X'62616e6b', X'626f6f6b73', X'6f70656e', X'6661696c6564', X'636172642e63686172676564', X'7365616c6564', X'', NULL, 68, X'f86b2847bd5b3afb26574d2517df0f9d4ddc1c02e187c5cfbeabb91b3d81767e', X'746865206c656467657220686173206120627567', 1799043120491173, NULL, NULL);
INSERT INTO millrace_poison VALUES (2, X'62616e6b', X'626f6f6b73', X'646973636172646564', X'6661696c6564', X'636172642e63686172676564', X'64726f70706564', X'', NULL, 69, X'fc0c0b37b12ac8aecb843b2265ab630d06b1dc8f8fd34f01028883d4fb2eb171', X'746865206c656467657220686173206120627567', 1799043120496840, 1799043120649234, 1);
INSERT INTO millrace_poison VALUES (3, X'73686f70', X'6c6564676572', X'646973636172646564', X'6661696c6564', X'6f726465722e70616964', X'646973636172646564', X'', NULL, 11, X'49a8dfe84500c121b4e29e0510e2987cbe7842c7dc654562c6ade7757a54cbd6', X'746865206c656467657220686173206120627567', 1799043120800834, 1799043120899135, NULL);
INSERT INTO millrace_poison VALUES (4, X'73686f70', X'6c6564676572', X'6f70656e', X'6661696c6564', X'6f726465722e70616964', X'6c61726765', X'', NULL, 262149, X'b6a393785aeabfbd67de1684ab15134d0b050f829fa9c39f87765bcda062eef8', X'746865206c656467657220686173206120627567', 1799043120855690, NULL, NULL);
INSERT INTO millrace_poison VALUES (5, X'73686f70', X'6c6564676572', X'6f70656e', X'6661696c6564', X'6f726465722e70616964', X'64656164', X'6b00ff', 8758257911791809003, 6, X'e0d2a3b1d7e33f065361589297018f767a2d31ca2af9fb60c8a80bd45e5ac559', X'746865206c656467657220686173206120627567', 1799043120855963, NULL, NULL);
INSERT INTO millrace_poison_parts VALUES (1, X'617474656d707473', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31323a30302e3438363935393433385a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (1, X'6964', 0, X'7365616c6564');
INSERT INTO millrace_poison_parts VALUES (1, X'6d65746164617461', 0, X'4018f77c2faf3c74b331323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e');
INSERT INTO millrace_poison_parts VALUES (1, X'7061796c6f6164', 0, X'ff4d525302026b314c497d5621e080a4b80228552cf6becfcc00bb963eca039d7e132498343a5cfda3774479bf7779e329208e355e34042a03bd1f2ae934103deba62fe6');
INSERT INTO millrace_poison_parts VALUES (2, X'617474656d707473', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31323a30302e3439313539353339395a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (2, X'6964', 0, X'64726f70706564');
INSERT INTO millrace_poison_parts VALUES (2, X'6d65746164617461', 0, X'4018f77c2faf63b5ff31323a636f6e74656e745f7479706531363a6170706c69636174696f6e2f6a736f6e');
INSERT INTO millrace_poison_parts VALUES (2, X'7061796c6f6164', 0, X'ff4d525302026b312b3495a19ce39989a70b0a2f6286990aa9e96b647cd90e5e1d03e0f90116ce090933f752f8c77cfcb8c469e9146d025225c758386dd33ecc8debe36474');
INSERT INTO millrace_poison_parts VALUES (3, X'617474656d707473', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31323a30302e3739323936363634385a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (3, X'6964', 0, X'646973636172646564');
INSERT INTO millrace_poison_parts VALUES (3, X'6d65746164617461', 0, X'4018f77c2fc37e118d343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (3, X'7061796c6f6164', 0, X'00ff646973636172646564');
INSERT INTO millrace_poison_parts VALUES (4, X'617474656d707473', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31323a30302e3834383434333737385a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (4, X'6964', 0, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (4, X'6d65746164617461', 0, X'4018f77c2fc441afac343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (4, X'7061796c6f6164', 0, CONCAT(REPEAT(X'00', 262144), X''));
INSERT INTO millrace_poison_parts VALUES (4, X'7061796c6f6164', 1, X'6c61726765');
INSERT INTO millrace_poison_parts VALUES (5, X'617474656d707473', 0, X'5b7b226e756d626572223a312c226174223a22323032372d30312d30345430363a31323a30302e3835303633333538325a222c226572726f72223a22746865206c656467657220686173206120627567222c226c656674223a307d5d');
INSERT INTO millrace_poison_parts VALUES (5, X'6964', 0, X'64656164');
INSERT INTO millrace_poison_parts VALUES (5, X'6d65746164617461', 0, X'4018f77c2fc3d25deb31323a6d696c6c726163655f6b6579333a6b00ff343a6e6f7465393a6e61c3af76652000ff');
INSERT INTO millrace_poison_parts VALUES (5, X'7061796c6f6164', 0, X'00ff64656164');
INSERT INTO millrace_decisions VALUES (X'7072657061726564', X'73686f70', X'6f726465722e70616964', X'756e6b6e6f776e', NULL, 1799043120972816, NULL, NULL);
INSERT INTO millrace_decisions VALUES (X'726f6c6c6564206261636b', X'73686f70', X'6f726465722e70616964', X'726f6c6c65645f6261636b', 1799043120968676, 1799043120967439, X'70726f6772616d', NULL);
INSERT INTO millrace_barriers VALUES (X'7072657061726564', X'73686f70', X'6f726465722e70616964', X'636f6d6d6974746564', 1799043120975302);
INSERT INTO millrace_turns VALUES (X'636c65616e2f62616e6b', 1799043150369178);
INSERT INTO millrace_turns VALUES (X'636c65616e2f73686f70', 1799043150735677);
INSERT INTO millrace_audit VALUES (1, X'62616e6b', 0, 1799043120372087, X'6f70657261746f72', X'7061757365', X'7363686564756c6520686f75726c79', 0, NULL, NULL);
INSERT INTO millrace_audit VALUES (2, X'62616e6b', 0, 1799043120650812, X'6f70657261746f72', X'64697363617264', X'656e74726965732032', 1, NULL, NULL);
INSERT INTO millrace_audit VALUES (3, X'62616e6b', 2, 1799043120650986, X'6f70657261746f72', X'64697363617264', X'656e74726965732032', 1, X'636172642e63686172676564', X'64726f70706564');
INSERT INTO millrace_audit VALUES (4, X'62616e6b', 0, 1799043120689085, X'6f70657261746f72', X'6572617365', X'746865206d65737361676573206f66206f6e65206b6579', 1, NULL, NULL);
INSERT INTO millrace_audit VALUES (5, X'62616e6b', 4, 1799043120689271, X'6f70657261746f72', X'6572617365', X'746865206d65737361676573206f66206f6e65206b6579', 1, X'636172642e63686172676564', X'657261736564');
INSERT INTO millrace_audit VALUES (6, X'73686f70', 0, 1799043120738155, X'6f70657261746f72', X'7061757365', X'68616e646c6572206d61696c', 0, NULL, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f62616e6b2f626f6f6b73', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f62616e6b2f63617264', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f62616e6b2f636172642d686f6c64', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f62616e6b2f636172642d686f6c642e756e646f', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f62616e6b2f636172642e636172642e676976656e', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f62616e6b2f63617368', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f62616e6b2f636173682d686f6c64', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f62616e6b2f636173682d686f6c642e756e646f', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f62616e6b2f636173682e636173682e676976656e', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f62616e6b2f7265706f7274', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f73686f702f6c6564676572', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_gates VALUES (X'68616e646c65722f73686f702f6d61696c', 0, NULL, NULL, NULL, NULL, 0, NULL, NULL, 0, 0, NULL);
INSERT INTO millrace_schedules VALUES (X'62616e6b', X'686f75726c79', X'686f75722e636c6f736564', X'30202a202a202a202a', 1, 0, 9027281528883190082, 1799046000000000, NULL, NULL, 1799043120369125, X'6f70657261746f72', NULL, X'', NULL);
INSERT INTO millrace_instances VALUES (X'62616e6b', X'30316132646635332d376364632d373831322d383936362d616437323531656531636437', X'766d', 7903, X'', 1799043120348536, 1799043120694851, X'7b2268616e646c65722f62616e6b2f626f6f6b73223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c2268616e646c65722f62616e6b2f63617264223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c2268616e646c65722f62616e6b2f636172642d686f6c64223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c2268616e646c65722f62616e6b2f636172642d686f6c642e756e646f223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c2268616e646c65722f62616e6b2f636172642e636172642e676976656e223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c2268616e646c65722f62616e6b2f63617368223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c2268616e646c65722f62616e6b2f636173682d686f6c64223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c2268616e646c65722f62616e6b2f636173682d686f6c642e756e646f223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c2268616e646c65722f62616e6b2f636173682e636173682e676976656e223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c2268616e646c65722f62616e6b2f7265706f7274223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c226f7574626f782f62616e6b223a22323032372d30312d30345430363a31323a30302e3639303832303535355a222c227363686564756c652f62616e6b2f686f75726c792f37643437353862386430383731393432223a22323032372d30312d30345430363a31323a30302e3639303832303535355a227d');
INSERT INTO millrace_instances VALUES (X'73686f70', X'30316132646635332d376535382d376565332d613364642d306165373730323631313765', X'766d', 7903, X'', 1799043120728982, 1799043120903383, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032372d30312d30345430363a31323a30302e3930313733363831375a222c2268616e646c65722f73686f702f6d61696c223a22323032372d30312d30345430363a31323a30302e3930313733363831375a222c226f7574626f782f73686f70223a22323032372d30312d30345430363a31323a30302e3930313733363831375a227d');
INSERT INTO millrace_instances VALUES (X'73686f70', X'30316132646635332d376631662d373038342d623463332d643265653964303464653637', X'766d', 7903, X'', 1799043120927040, 1799043120966299, X'7b2268616e646c65722f73686f702f6c6564676572223a22323032372d30312d30345430363a31323a30302e3936343338313232335a222c2268616e646c65722f73686f702f6d61696c223a22323032372d30312d30345430363a31323a30302e3936343338313232335a222c226f7574626f782f73686f70223a22323032372d30312d30345430363a31323a30302e3936343338313232335a227d');
INSERT INTO millrace_sagas VALUES (X'62616e6b', X'63617264', X'41', X'72756e6e696e67', 1, X'ff4d525302026b314c50b424cd3e77a49f1b59793110ff4f336697ec8ab498388759722f87ec5eb9ec79f4628e68e7b54255c6780cdb8ca0dbd1a9d0436dc5a836fca218ecf10e127cc888fc72c27b69ba765af4621e', X'7b22746f6b656e223a2230316132646635332d376434362d373331642d393337342d363138333730666434343633222c227365616c65645f737461727473223a222f30315355774943617a4859584a455270536f696f655a3831746e6b6d3947374d5a4b6859326362324150493233746c2f635143376250504b52756b704b736174596a76414f54347a53636f38466c4743675537664f6b79777937314d55633046774f3374722f7343357a336974715a3535796f5063317537476c43785a37496978573736562f596134557165584c534671307962396e58222c227374657073223a5b7b226e616d65223a22636172642d686f6c64222c22737461747573223a22646f6e65222c227761735f646f6e65223a747275657d2c7b226e616d65223a22617070726f76616c222c22737461747573223a2272756e6e696e67222c2277616974223a747275657d5d2c2274696d657273223a7b22646561646c696e65206f6620617070726f76616c223a7b226d6573736167655f6964223a2230316132646635332d376463652d373064372d616565612d373839393465363836323465222c226475655f6174223a22323032372d30312d30345430373a31323a30302e3538303738395a227d7d2c22636f7272656c6174696f6e223a2230316132646635332d376366662d376563322d393931312d663364393433356663653963222c226d65737361676573223a5b7b226174223a22323032372d30312d30345430363a31323a30302e3435333930335a222c22746f706963223a22636172642e676976656e222c226964223a2230316132646635332d376366662d376563322d393931312d663364393433356663653963222c226e6f7465223a227374617274227d2c7b226174223a22323032372d30312d30345430363a31323a30302e3435333930335a222c22746f706963223a22636172642e686f6c64222c226964223a2230316132646635332d376434362d373337312d386535652d353533623563663037333537222c226e6f7465223a2273656e742074686520636f6d6d616e64206f6620636172642d686f6c64227d2c7b226174223a22323032372d30312d30345430363a31323a30302e3538303738395a222c22746f706963223a22736167612e62616e6b2e63617264222c226964223a2230316132646635332d376438662d376531642d613230312d373763623336616535613938222c226e6f7465223a22636172642d686f6c6420697320646f6e65227d5d7d', 1799043120451332, 1799043120591873, NULL);
INSERT INTO millrace_sagas VALUES (X'62616e6b', X'63617368', X'41', X'72756e6e696e67', 1, X'7b224f72646572223a2241222c2252656365697074223a22227d', X'7b22746f6b656e223a2230316132646635332d376434362d376365332d616134632d373866303633653732386466222c22737461727473223a7b22636173682e636173682e676976656e223a223066303264626633623535656262653838343931656635613630646662356433227d2c227374657073223a5b7b226e616d65223a22636173682d686f6c64222c22737461747573223a22646f6e65222c227761735f646f6e65223a747275657d2c7b226e616d65223a22617070726f76616c222c22737461747573223a2272756e6e696e67222c2277616974223a747275657d5d2c2274696d657273223a7b22646561646c696e65206f6620617070726f76616c223a7b226d6573736167655f6964223a2230316132646635332d376463362d373838342d393437632d656364363133323066343734222c226475655f6174223a22323032372d30312d30345430373a31323a30302e35373735315a227d7d2c22636f7272656c6174696f6e223a2230316132646635332d376430322d376630642d616632622d346333336631613666343662222c226d65737361676573223a5b7b226174223a22323032372d30312d30345430363a31323a30302e3435343730365a222c22746f706963223a22636173682e676976656e222c226964223a2230316132646635332d376430322d376630642d616632622d346333336631613666343662222c226e6f7465223a227374617274227d2c7b226174223a22323032372d30312d30345430363a31323a30302e3435343730365a222c22746f706963223a22636173682e686f6c64222c226964223a2230316132646635332d376434362d376439362d393835302d363630303132366261333837222c226e6f7465223a2273656e742074686520636f6d6d616e64206f6620636173682d686f6c64227d2c7b226174223a22323032372d30312d30345430363a31323a30302e35373735315a222c22746f706963223a22736167612e62616e6b2e63617368222c226964223a2230316132646635332d376439302d373131622d396430332d353535373330316664613636222c226e6f7465223a22636173682d686f6c6420697320646f6e65227d5d7d', 1799043120454361, 1799043120584743, NULL);
INSERT INTO millrace_sagas VALUES (X'62616e6b', X'67756172642f636172642d686f6c64', X'30316132646635332d376434362d373331642d393337342d363138333730666434343633', X'646f6e65', 1, X'ff4d525302026b31fc0fe79d49cea0dbf1f2429a10130021acc1599aad37cf7ab301ecafc355a08b1681553745161075cf2f9f2a163eb7977dbf25f546fd5af960d75c5561bad6591d69077f4c68cf23daf8ae148df5d3431d4fd8cc008a8901b974c5ae87953af7ff691c68c1787b2b0c31d1cea5f6f80ff5425ae15deb933c4d25d055961d6f857384aaa4da79a4af2c4bab12fd78e58d48f19f85b036a1a393', X'7b7d', 1799043120525894, 1799043120530723, 1799043120530723);
INSERT INTO millrace_sagas VALUES (X'62616e6b', X'67756172642f636173682d686f6c64', X'30316132646635332d376434362d376365332d616134632d373866303633653732386466', X'646f6e65', 1, X'7b226d65746164617461223a7b22636f6e74656e745f74797065223a226170706c69636174696f6e2f6a736f6e227d2c227061796c6f6164223a2265794a50636d526c63694936496b45694c434a535a574e6c61584230496a6f6955693142496e303d227d', X'7b7d', 1799043120525440, 1799043120530473, 1799043120530473);
INSERT INTO millrace_jobs VALUES (1, X'62616e6b', X'64697363617264', X'6f70657261746f72', X'656e74726965732032', X'66696e6973686564', NULL, 0, 1, 1, 0, 2, 1799043120646119, 1799043120648079, 1799043120648079, 1799043120648079, X'6e756c6c', X'6e756c6c', X'04');
INSERT INTO millrace_topics VALUES (X'62616e6b', X'636172642e63686172676564', X'7365616c6564');
INSERT INTO millrace_topics VALUES (X'62616e6b', X'636172642e676976656e', X'7365616c6564');
INSERT INTO millrace_topics VALUES (X'62616e6b', X'636172642e686f6c64', X'7365616c6564');
INSERT INTO millrace_topics VALUES (X'62616e6b', X'636172642e72656c65617365', X'7365616c6564');
INSERT INTO millrace_marks VALUES (X'636f7272656c6174696f6e732f62616e6b', 1799043090549096);
INSERT INTO millrace_marks VALUES (X'636f7272656c6174696f6e732f73686f70', 1799043090794138);
INSERT INTO millrace_marks VALUES (X'65726173757265', 1);
INSERT INTO millrace_marks VALUES (X'657870697265642f62616e6b', 1798438320385412);
INSERT INTO millrace_marks VALUES (X'657870697265642f73686f70', 1798438320739972);
INSERT INTO millrace_inbox_subscribers VALUES (74898709, X'62616e6b', X'636173682e636173682e676976656e', X'636173682e676976656e');
INSERT INTO millrace_inbox_subscribers VALUES (344744078, X'73686f70', X'6c6564676572', X'6f726465722e70616964');
INSERT INTO millrace_inbox_subscribers VALUES (354958755, X'62616e6b', X'636172642e636172642e676976656e', X'636172642e676976656e');
INSERT INTO millrace_inbox_subscribers VALUES (398699610, X'62616e6b', X'7265706f7274', X'686f75722e636c6f736564');
INSERT INTO millrace_inbox_subscribers VALUES (756110624, X'62616e6b', X'636172642d686f6c64', X'636172642e686f6c64');
INSERT INTO millrace_inbox_subscribers VALUES (793627863, X'62616e6b', X'63617368', X'736167612e62616e6b2e63617368');
INSERT INTO millrace_inbox_subscribers VALUES (867282790, X'73686f70', X'6d61696c', X'6f726465722e73686970706564');
INSERT INTO millrace_inbox_subscribers VALUES (1143674483, X'62616e6b', X'63617264', X'736167612e62616e6b2e63617264');
INSERT INTO millrace_inbox_subscribers VALUES (1152836816, X'62616e6b', X'626f6f6b73', X'636172642e63686172676564');
INSERT INTO millrace_inbox_subscribers VALUES (1257351398, X'62616e6b', X'636173682d686f6c642e756e646f', X'636173682e72656c65617365');
INSERT INTO millrace_inbox_subscribers VALUES (1680934962, X'62616e6b', X'636173682d686f6c64', X'636173682e686f6c64');
INSERT INTO millrace_inbox_subscribers VALUES (1869746991, X'62616e6b', X'636172642d686f6c642e756e646f', X'636172642e72656c65617365');
INSERT INTO millrace_inbox_records VALUES (1799043120445703, 354958755, X'01a2df537cff7ec29911f3d9435fce9c', X'edeff2bdf21cdbb6e3b0c44298fc1c141ccb64fca183c95d6b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043120448951, 74898709, X'01a2df537d027f0daf2b4c33f1a6f46b', X'55d4b426b7a55c65', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043120525300, 756110624, X'01a2df537d4673718e5e553b5cf07357', X'e86ffb213ce31845e3b0c44298fc1c14c4bab29fbc0fbd7b6b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043120521984, 1680934962, X'01a2df537d467d9698506600126ba387', X'5dd5707e17bc69d2', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043120580173, 1143674483, X'01a2df537d8f7e1da20177cb36ae5a98', X'd3249f3d3dec755ce3b0c44298fc1c14d7cdd67ec65670626b31', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043120575913, 793627863, X'01a2df537d90711b9d035557301fda66', X'c867efed21b0c4ba', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043120899679, 344744078, X'646973636172646564', X'67c4fe65758567da', X'646973636172646564', NULL);
INSERT INTO millrace_inbox_records VALUES (1799043120823932, 344744078, X'646f6e65', X'f60f0e0d5bafa473ca978112ca1bbdca', NULL, NULL);
INSERT INTO millrace_inbox_records VALUES (1799043120650661, 1152836816, X'64726f70706564', X'4f8f13a6ca5545ff', X'646973636172646564', NULL);
INSERT INTO millrace_inbox_records VALUES (1799043120478240, 1152836816, X'657261736564', NULL, NULL, NULL);
