service: stock
database: {driver: sqlite, dsn: stock.db}
transport: {kind: sql}
retry: {attempts: 3, initial: 200ms, later: []}
