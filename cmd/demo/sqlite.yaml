# The demo's built-in config. Its database is a temporary file.
service: shop
database: {driver: sqlite}
retry: {initial: 50ms}        # shortened, to keep the demo brief
prepared: {first_check: 500ms, interval: 1s}
