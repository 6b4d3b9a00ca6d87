ORDERS ?= 2000
CONFIG ?= cmd/demo/amqp.yaml
PART   ?= 45m
PKGS   ?= ./...
# SQLite's translated C crawls when it is instrumented. Exempt no package that uses generics:
# the linker may pick its copy of one for everybody, and false races follow.
RACE   ?= -race -gcflags=modernc.org/...=-d=checkptr=0 -gcflags=modernc.org/sqlite/lib=-race=false
CACHE  ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/millrace

GOLANGCI_VERSION := v2.15.0
GOLANGCI ?= $(CACHE)/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint
RABBITMQ_LATEST := $(CACHE)/rabbitmq-4
MYSQL_LATEST    := $(CACHE)/mysql-8.4

# Nested modules keep their dependencies out of the go.mod that users inherit.
NESTED := admin/console/browsertest backends/kafka/stocktest backends/nats/stocktest backends/rocketmq/peertest bench cmd/millracevet examples/layers examples/monitoring integration/cloudevents
# Most tests wait half of the time, so more of them run at once than a small machine has cores.
GO_TEST = .ci/each-module '$(NESTED)' go test -vet=off -parallel 4 $(RACE)
LINT    = .ci/each-module '$(NESTED)'

SERVERS := amqp,mysql,postgres,redis,nats
# Some tests start servers of their own to kill, so all are installed even when URLs are given.
SUITE = bin/with -start $(SERVERS) -install $(SERVERS),chromium,pgbouncer,prometheus,promtool \
	$(GO_TEST) -count=1 -timeout 30m -tags $(TAGS) -- $(PKGS)
TAGS = integration

.PHONY: help bench test integration integration-latest chaos soak lint demo demo-amqp demo-sql race-detector bin/with bin/millracevet
.PHONY: tidy compat compat-baseline integration-brokers demo-kafka demo-rocketmq demo-nats demo-redis
.DELETE_ON_ERROR:

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-22s%s\n", $$1, $$2 }' $(MAKEFILE_LIST)

test: race-detector ## Run the tests on SQLite, with no servers
	$(GO_TEST) -- $(PKGS)

integration: race-detector bin/with ## Run the tests on RabbitMQ, NATS, MariaDB, PostgreSQL and Redis, installing any that is missing
	$(SUITE)

integration-brokers: SERVERS := $(SERVERS),kafka,rocketmq
integration-brokers: TAGS = integration,brokers
integration-brokers: race-detector bin/with ## Run them on Kafka and RocketMQ too, and with Spring (needs Java)
	$(SUITE)

integration-latest: TAGS = integration,cluster
integration-latest: race-detector bin/with $(RABBITMQ_LATEST)/installed $(MYSQL_LATEST)/installed ## Run them on RabbitMQ 4 and MySQL 8.4 (needs micromamba)
	AMQP_URL= MILLRACE_RABBITMQ=$(RABBITMQ_LATEST)/bin/rabbitmq-server \
	MYSQL_DSN= MILLRACE_MYSQLD=$(MYSQL_LATEST)/bin/mysqld $(SUITE)

chaos: bin/with ## Kill and partition everything under load, and check the promises (SEED repeats a schedule)
	bin/with -install $(SERVERS) go run ./integration/chaos $(if $(SEED),-seed $(SEED)) $(CHAOS)

soak: ## Add a part of the long run on each transport, and add up all parts of this code (PART sets their length)
	$(MAKE) chaos CHAOS="-soak $(PART) -code $$(git ls-files -z '*.go' '*.sql' go.sum ':!*_test.go' ':!bench' ':!cmd' ':!examples' ':!internal/testenv' | xargs -0 cat | cksum | cut -d' ' -f1) $(CHAOS)"

lint: $(GOLANGCI) bin/millracevet ## Run go vet, millracevet and golangci-lint on all code
	$(LINT) go vet -tags integration -- $(PKGS)
	$(LINT) go vet -tags integration,cluster,brokers -- $(PKGS)
	$(LINT) go vet -vettool=$(CURDIR)/bin/millracevet -tags integration,cluster,brokers -- $(PKGS)
	$(LINT) $(GOLANGCI) run --build-tags integration,cluster,brokers -- $(PKGS)

tidy: ## Run go mod tidy in every module
	for module in . $(NESTED); do go -C $$module mod tidy || exit; done

compat: ## Check that released databases open, and that CHANGELOG.md names every break since the release
	go test -vet=off -count=1 ./integration/compat
	go test -vet=off -count=1 ./integration -run TestDumpsOpenWholeAndDrain

compat-baseline: ## Make today's code the release that compat compares with
	go test -vet=off -count=1 ./integration/compat -update

bench: bin/with ## Measure Millrace beside stock Watermill, River and DBOS (about half an hour; BENCH='-only mysql/drain' picks rows)
	bin/with -benchmark -start amqp,mysql,postgres,kafka,rocketmq,nats,redis go -C bench run . $(BENCH)

demo: ## Run the payments shop on SQLite
	go run ./cmd/demo

demo-amqp: bin/with ## Run it on RabbitMQ, MariaDB and Redis (set ORDERS or CONFIG to vary it)
	bin/with -start amqp,mysql,redis go run ./cmd/demo --config $(CONFIG) --orders $(ORDERS)

demo-sql: bin/with ## Run it on MariaDB alone, changing only the config's transport
	sed 's/kind: amqp/kind: sql/' $(CONFIG) > bin/sql.yaml
	bin/with -start mysql go run ./cmd/demo --config bin/sql.yaml --orders $(ORDERS)

demo-kafka: ## Run it on Kafka, MariaDB and Redis, changing only the config's transport (needs Java)
demo-rocketmq: ## The same on RocketMQ
demo-nats: ## The same on NATS JetStream, with no Java
demo-redis: ## The same on Redis Streams
demo-kafka demo-rocketmq demo-nats demo-redis: demo-%: bin/with
	sed 's/kind: amqp/kind: $*/; s/AMQP_URL/$(shell echo $* | tr a-z A-Z)_URL/' $(CONFIG) > bin/$*.yaml
	bin/with $(foreach server,$(sort $* mysql redis),-start $(server)) go run ./cmd/demo --config bin/$*.yaml --orders $(ORDERS)

bin/with:
	@go build -o $@ ./internal/servers/with

bin/millracevet:
	@go build -C cmd/millracevet -o $(CURDIR)/$@

race-detector:
	@test -z "$(RACE)" || test "$$(go env CGO_ENABLED)" = 1 || test "$$(go env GOOS)" = darwin || { \
		echo "The race detector needs cgo and a C compiler. Install gcc, or go without: make $(MAKECMDGOALS) RACE=" >&2; exit 1; }

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)

$(RABBITMQ_LATEST)/installed: SPEC = rabbitmq-server=4
$(MYSQL_LATEST)/installed: SPEC = mysql-server=8.4
$(RABBITMQ_LATEST)/installed $(MYSQL_LATEST)/installed:
	@command -v micromamba >/dev/null || { \
		echo "Install micromamba, which fetches $(SPEC) from conda-forge, then run this again." >&2; exit 1; }
	micromamba create --yes --quiet --prefix $(@D) --override-channels -c conda-forge $(SPEC)
	@touch $@
