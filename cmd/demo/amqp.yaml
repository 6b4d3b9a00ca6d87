# The demo on MariaDB, RabbitMQ and Redis: make demo-amqp
service: shop
database: {driver: mysql, dsn: "${MYSQL_DSN}"} # or {driver: postgres, dsn: "${POSTGRES_URL}"}
transport: {kind: amqp, url: "${AMQP_URL}"}    # or {kind: sql}, which needs no broker
redis: {url: "${REDIS_URL}"}                   # optional: the demo also runs with the variable unset
retry: {initial: 50ms}                         # shortened, to keep the demo brief
prepared: {first_check: 500ms, interval: 1s}
