# Every key, most of them away from their defaults.
service: shop
database:
  driver: postgres
  dsn: postgres://shop:${DB_PASSWORD}@db.example:5432/shop
  schema: messaging
  skip_migrations: true
  max_handler_connections: 40
  notify: never
transport:
  kind: amqp
  url: amqps://shop:${AMQP_PASSWORD}@mq1.example/
  urls:
    - amqps://shop:${AMQP_PASSWORD}@mq2.example/
  tls:
    ca: tls/ca.pem
    cert: tls/shop.pem
    key: tls/shop.key
    server_name: mq.example
  queue_type: quorum
  partitions: 12
  replicas: 3
  driver: mysql
  dsn: ${MYSQL_DSN}
  schema: bus
redis:
  url: ${REDIS_URL}
  mode: cluster
  ttl: 12h
retry:
  attempts: 4
  initial: 500ms
  factor: 1.5
  max: 90s
  later: [1m, 1h, 1d12h]
outbox:
  batch_bytes: 16MiB
  unroutable_for: 2h
  probe: 5s
prepared:
  first_check: 10s
  interval: 1m
  checks: 20
  concurrency: 5
retention:
  inbox: 60d
  history: 14d
  resolved: 90d
limits:
  payload: 512KB
reconcile:
  every: 5m
  after: 15m
  resend: true
alerts:
  webhook: https://hooks.example/services/${HOOK_TOKEN}
  format: slack
  lag: 2m
redact:
  errors: cards
  display: cards
lease: 20s
drain: 45s
topics:
  order.paid:
    exchange: orders
    exchange_type: topic
    routing_key: commande.payée
    existing: true
    name: ORDER_PAID
handlers:
  inventory:
    concurrency: ${WORKERS}
    timeout: 1m
    prefetch: 100
    prefetch_bytes: 64MiB
    max_stored: 5000
    backfill: 12h
    rate: 100/m
    breaker:
      failures: 5
      probe: 30s
    retry:
      attempts: 1
      initial: 2s
      factor: 3
      max: 20s
      later: []
    queue:
      name: stock
      ttl: 30d
      max_length: 100000
      overflow: drop-head
      delivery_limit: 20
  sms:
    queue:
      name: legacy.sms
      existing: true
    group:
      name: GID_SMS
      existing: true
encryption:
  topics:
    card.charged: require
  key_variables:
    k1: CARD_KEY_1
    k2: CARD_KEY_2
  current_key: k2
