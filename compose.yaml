# The four servers in containers, for development. `make integration` needs none of this.
#
#   docker compose up --wait
#   export AMQP_URL='amqp://millrace:millrace@127.0.0.1:5672/'
#   export MYSQL_DSN='root:millrace@tcp(127.0.0.1:3306)/millrace'
#   export POSTGRES_URL='postgres://postgres:millrace@127.0.0.1:5432/postgres?sslmode=disable'
#   export REDIS_URL='redis://127.0.0.1:6379/0'
name: millrace

x-health: &health
  interval: 2s
  timeout: 10s
  retries: 60

services:
  rabbitmq:
    image: rabbitmq:4
    hostname: rabbitmq # names the node, and so its data
    environment:
      RABBITMQ_DEFAULT_USER: millrace
      RABBITMQ_DEFAULT_PASS: millrace
    ports: ["127.0.0.1:5672:5672"]
    healthcheck:
      <<: *health
      # Not rabbitmq-diagnostics: run as root during start-up, it writes a cookie the broker cannot read.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/5672"]

  mariadb:
    image: mariadb:10.11
    command: [--max-connections=1000]
    environment:
      MARIADB_ROOT_PASSWORD: millrace
      MARIADB_DATABASE: millrace
    ports: ["127.0.0.1:3306:3306"]
    healthcheck:
      <<: *health
      test: [CMD, healthcheck.sh, --connect, --innodb_initialized]

  postgres:
    image: postgres:15
    command: [-N, "500"]
    environment:
      POSTGRES_PASSWORD: millrace
    ports: ["127.0.0.1:5432:5432"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres]

  redis:
    image: redis:7
    command: [--appendonly, "yes"]
    ports: ["127.0.0.1:6379:6379"]
    healthcheck:
      <<: *health
      test: [CMD, redis-cli, ping]
