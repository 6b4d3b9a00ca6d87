service: shop                                    # owns its outbox rows and handlers; services may share a database
database: {driver: mysql, dsn: "${MYSQL_DSN}"}   # mysql | postgres | sqlite; dsn is for the CLI and demo
transport: {kind: amqp, url: "${AMQP_URL}"}      # or {kind: sql}, the default
redis: {url: "${REDIS_URL}"}                     # optional fast path for dedup
retry: {attempts: 3, initial: 1s, factor: 2, max: 10s, later: [5m, 5m, 5m]}   # the defaults
handlers:
  inventory: {concurrency: 10, timeout: 30s}     # the defaults; may also override retry
