-- When each handler may next start a message, over all instances.
CREATE TABLE millrace_gates (
    queue       text COLLATE "C" NOT NULL,
    next_start  bigint NOT NULL DEFAULT 0, -- the earliest start that the rate limit allows
    open_since  bigint, -- set while the breaker is open
    next_probe  bigint,
    error       bytea, -- the last failure that the breaker saw
    PRIMARY KEY (queue)
);

-- Handlers that an instance cannot subscribe to the transport.
CREATE TABLE millrace_disconnects (
    queue       text COLLATE "C" NOT NULL,
    seen_at     bigint NOT NULL,
    error       bytea NOT NULL,
    PRIMARY KEY (queue)
);

-- What the handler's queue in the broker is bound to. NULL until that is known.
ALTER TABLE millrace_subscriptions ADD COLUMN binding bytea;

-- How often a row's lease has run out, and why the row last waited without using an attempt.
ALTER TABLE millrace_queue ADD COLUMN expiries integer NOT NULL DEFAULT 0, ADD COLUMN last_wait bytea;
