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
