-- When each handler may next start a message, over all instances.
CREATE TABLE millrace_gates (
    queue       text COLLATE "C" NOT NULL,
    next_start  bigint NOT NULL DEFAULT 0, -- the earliest start that the rate limit allows
    open_since  bigint, -- set while the breaker is open
    next_probe  bigint,
    error       bytea, -- the last failure that the breaker saw
    rate        text, -- the configured limit, such as 20/s, for operators to see
    failures    bigint NOT NULL DEFAULT 0, -- how many open the breaker, or 0
    stock_topic text, -- set for a handler on a stock router, which has no subscription
    PRIMARY KEY (queue)
);

-- Handlers that an instance cannot subscribe to the transport.
CREATE TABLE millrace_disconnects (
    queue       text COLLATE "C" NOT NULL,
    seen_at     bigint NOT NULL,
    error       bytea NOT NULL,
    PRIMARY KEY (queue)
);

-- One row for each cron schedule. Moving next_tick and publishing that tick are one transaction.
CREATE TABLE millrace_schedules (
    service     text COLLATE "C" NOT NULL,
    name        text COLLATE "C" NOT NULL,
    topic       text COLLATE "C" NOT NULL,
    expression  bytea NOT NULL,
    catch_up_all    integer NOT NULL,
    catch_up_within bigint NOT NULL,
    digest      bigint NOT NULL, -- of the four columns above
    next_tick   bigint NOT NULL,
    last_tick   bigint,
    retry_at    bigint, -- set while next_tick waits after a failure
    paused_at   bigint,
    fire_tick   bigint, -- a tick that an operator has asked for
    error       bytea NOT NULL,
    PRIMARY KEY (service, name)
);

-- The heartbeat of each instance.
CREATE TABLE millrace_instances (
    service     text COLLATE "C" NOT NULL,
    id          text COLLATE "C" NOT NULL,
    host        bytea NOT NULL,
    pid         bigint NOT NULL,
    version     bytea NOT NULL,
    started_at  bigint NOT NULL,
    seen_at     bigint NOT NULL,
    roles       bytea NOT NULL, -- JSON: what it runs, and when it stopped running each
    PRIMARY KEY (service, id)
);

-- What the handler's queue in the broker is bound to. NULL until that is known.
ALTER TABLE millrace_subscriptions ADD COLUMN binding bytea;

-- How often a row's lease has run out, and why the row last waited without using an attempt.
ALTER TABLE millrace_queue ADD COLUMN expiries integer NOT NULL DEFAULT 0, ADD COLUMN last_wait bytea;

-- The instances of sagas, and what their participants have done and undone.
CREATE TABLE millrace_sagas (
    service     text COLLATE "C" NOT NULL,
    saga        text COLLATE "C" NOT NULL,
    id          bytea NOT NULL,
    status      text COLLATE "C" NOT NULL,
    version     integer NOT NULL, -- of the state
    state       bytea NOT NULL,
    progress    bytea NOT NULL, -- steps, timers and the last messages
    created_at  bigint NOT NULL,
    updated_at  bigint NOT NULL,
    ended_at    bigint,
    PRIMARY KEY (service, saga, id)
);
CREATE INDEX millrace_sagas_list ON millrace_sagas (service, saga, status, updated_at, id);
CREATE INDEX millrace_sagas_age ON millrace_sagas (service, ended_at) WHERE ended_at IS NOT NULL;

-- Who paused a queue, and when a message was prepared. The first release leaves both NULL.
ALTER TABLE millrace_pauses ADD COLUMN actor bytea;
ALTER TABLE millrace_decisions ADD COLUMN prepared_at bigint;
