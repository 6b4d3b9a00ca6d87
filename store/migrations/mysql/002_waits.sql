-- When each handler may next start a message, over all instances.
CREATE TABLE IF NOT EXISTS millrace_gates (
    queue       VARBINARY(255) NOT NULL,
    next_start  BIGINT NOT NULL DEFAULT 0, -- the earliest start that the rate limit allows
    open_since  BIGINT, -- set while the breaker is open
    next_probe  BIGINT,
    error       LONGBLOB, -- the last failure that the breaker saw
    PRIMARY KEY (queue)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- Handlers that an instance cannot subscribe to the transport.
CREATE TABLE IF NOT EXISTS millrace_disconnects (
    queue       VARBINARY(255) NOT NULL,
    seen_at     BIGINT NOT NULL,
    error       LONGBLOB NOT NULL,
    PRIMARY KEY (queue)
) ENGINE=InnoDB ROW_FORMAT=DYNAMIC;

-- What the handler's queue in the broker is bound to. NULL until that is known.
ALTER TABLE millrace_subscriptions ADD COLUMN binding LONGBLOB;

-- How often a row's lease has run out, and why the row last waited without using an attempt.
ALTER TABLE millrace_queue ADD COLUMN expiries INT NOT NULL DEFAULT 0, ADD COLUMN last_wait LONGBLOB;
