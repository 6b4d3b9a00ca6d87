version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/millrace-go/millrace]

linters:
  default: standard
  disable: [govet] # make lint runs go vet itself
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars

  exclusions:
    presets: [std-error-handling]

  settings:
    errcheck:
      exclude-functions: ["(*database/sql.Tx).Rollback"] # deferred, it fails after every commit
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      enable-default-rules: true
    testifylint:
      disable: [float-compare, require-error]

    # A package imports only from the rows below its own, and from its parent. From the top:
    # cmd, saga, router, internal/tracing and internal/metrics, admin, internal/admin, middleware, outbox, poison, backends,
    # internal/poisonstore, internal/queue, store, the other internal packages. Each rule denies the rows above.
    depguard:
      rules:
        leaves:
          files:
            - "${config-path}/internal/**"
            - "!${config-path}/internal/admin/**"
            - "!${config-path}/internal/metrics/**"
            - "!${config-path}/internal/poisonstore/**"
            - "!${config-path}/internal/queue/**"
            - "!${config-path}/internal/tracing/**"
            - "!${config-path}/internal/testenv/**"
            - "!$test"
          deny:
            - &router {pkg: github.com/millrace-go/millrace/router, desc: imports point down the rows}
            - &tracing {pkg: github.com/millrace-go/millrace/internal/tracing, desc: imports point down the rows}
            - &metrics {pkg: github.com/millrace-go/millrace/internal/metrics, desc: imports point down the rows}
            - &admin {pkg: github.com/millrace-go/millrace/admin, desc: imports point down the rows}
            - &parts {pkg: github.com/millrace-go/millrace/internal/admin, desc: imports point down the rows}
            - &middleware {pkg: github.com/millrace-go/millrace/middleware, desc: imports point down the rows}
            - &outbox {pkg: github.com/millrace-go/millrace/outbox, desc: imports point down the rows}
            - &poison {pkg: github.com/millrace-go/millrace/poison, desc: imports point down the rows}
            - &backends {pkg: github.com/millrace-go/millrace/backends, desc: imports point down the rows}
            - &poisonstore {pkg: github.com/millrace-go/millrace/internal/poisonstore, desc: imports point down the rows}
            - &queue {pkg: github.com/millrace-go/millrace/internal/queue, desc: imports point down the rows}
            - &store {pkg: github.com/millrace-go/millrace/store, desc: imports point down the rows}
        store:
          files: ["${config-path}/store/**", "!$test"]
          deny: [*router, *tracing, *metrics, *admin, *parts, *middleware, *outbox, *poison, *backends, *poisonstore, *queue]
        queue:
          files: ["${config-path}/internal/queue/**", "!$test"]
          deny: [*router, *tracing, *metrics, *admin, *parts, *middleware, *outbox, *poison, *backends, *poisonstore]
        poisonstore:
          files: ["${config-path}/internal/poisonstore/**", "!$test"]
          deny: [*router, *tracing, *metrics, *admin, *parts, *middleware, *outbox, *poison, *backends]
        backends:
          files: ["${config-path}/backends/**", "!$test"]
          deny: [*router, *tracing, *metrics, *admin, *parts, *middleware, *outbox, *poison]
        poison:
          files: ["${config-path}/poison/**", "!$test"]
          deny: [*router, *tracing, *metrics, *admin, *parts, *middleware, *outbox]
        outbox:
          files: ["${config-path}/outbox/**", "!$test"]
          deny: [*router, *tracing, *metrics, *admin, *parts, *middleware]
        middleware:
          files: ["${config-path}/middleware/**", "!$test"]
          deny: [*router, *tracing, *metrics, *admin, *parts]
        admin:
          files: ["${config-path}/admin/**", "!$test"]
          deny: [*router, *tracing, *metrics]
        admin-parts:
          files: ["${config-path}/internal/admin/**", "!$test"]
          deny: [*router, *tracing, *metrics, *admin]
        metrics-and-tracing:
          files: ["${config-path}/internal/metrics/**", "${config-path}/internal/tracing/**", "!$test"]
          deny: [*router, *admin] # they need only parts of it
        router-subpackages:
          files: ["${config-path}/router/**", "!$test"]
          deny:
            - {pkg: github.com/millrace-go/millrace/router/, desc: only the rows above import a subpackage}
        admin-subpackages:
          files: ["${config-path}/admin/**", "!$test"]
          deny:
            - {pkg: github.com/millrace-go/millrace/admin/, desc: only the rows above import a subpackage}
        middleware-subpackages:
          files: ["${config-path}/middleware/**", "!$test"]
          deny:
            - {pkg: github.com/millrace-go/millrace/middleware/, desc: only the rows above import a subpackage}
        backends-subpackages:
          files: ["${config-path}/backends/**", "!$test"]
          list-mode: lax
          allow: [github.com/millrace-go/millrace/backends/rocketmq/internal/] # the compiler lets only its parent import it
          deny:
            - {pkg: github.com/millrace-go/millrace/backends/, desc: only the rows above import a subpackage}
        pgxrouter: # the one library package that imports a driver
          files: ["${config-path}/router/pgxrouter/**", "!$test"]
          deny:
            - {pkg: github.com/millrace-go/millrace/cmd, desc: it is not part of the library}
            - {pkg: github.com/millrace-go/millrace/internal/servers, desc: it is not part of the library}
            - {pkg: github.com/millrace-go/millrace/internal/testenv, desc: it is not part of the library}
        library:
          files:
            - "$all"
            - "!$test"
            - "!${config-path}/bench/**"
            - "!${config-path}/cmd/**"
            - "!${config-path}/examples/**"
            - "!${config-path}/integration/**"
            - "!${config-path}/router/pgxrouter/**"
            - "!${config-path}/router/routertest/**"
            - "!${config-path}/internal/servers/**"
            - "!${config-path}/internal/testenv/**"
          deny:
            - {pkg: github.com/jackc/pgx, desc: the application chooses its driver}
            - {pkg: github.com/lib/pq, desc: the application chooses its driver}
            - {pkg: github.com/mattn/go-sqlite3, desc: the application chooses its driver}
            - {pkg: modernc.org/sqlite, desc: the application chooses its driver}
            - {pkg: github.com/millrace-go/millrace/cmd, desc: it is not part of the library}
            - {pkg: github.com/millrace-go/millrace/internal/servers, desc: it is not part of the library}
            - {pkg: github.com/millrace-go/millrace/internal/testenv, desc: it is not part of the library}
