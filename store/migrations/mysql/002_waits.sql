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
