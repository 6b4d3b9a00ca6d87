-- The shop's tables, in SQL that MySQL, PostgreSQL and SQLite all take.

CREATE TABLE IF NOT EXISTS shop_stock (
    sku        VARCHAR(64) NOT NULL PRIMARY KEY,
    available  INTEGER NOT NULL,
    reserved   INTEGER NOT NULL,
    sold       INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS shop_campaigns (
    name       VARCHAR(64) NOT NULL PRIMARY KEY,
    cents_off  INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS shop_orders (
    id         VARCHAR(64) NOT NULL PRIMARY KEY,
    sku        VARCHAR(64) NOT NULL,
    quantity   INTEGER NOT NULL,
    cents      INTEGER NOT NULL,
    campaign   VARCHAR(64) NOT NULL,
    state      VARCHAR(16) NOT NULL,
    payment_id VARCHAR(64) UNIQUE
);
CREATE TABLE IF NOT EXISTS shop_payments (
    id         VARCHAR(64) NOT NULL PRIMARY KEY,
    order_id   VARCHAR(64) NOT NULL,
    cents      INTEGER NOT NULL
);

-- These have no unique key on purpose: an effect that happened twice shows as two rows.
CREATE TABLE IF NOT EXISTS shop_shipments (order_id VARCHAR(64) NOT NULL, quantity INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS shop_coupons (order_id VARCHAR(64) NOT NULL, cents_off INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS shop_refunds (order_id VARCHAR(64) NOT NULL, cents INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS shop_takings (order_id VARCHAR(64) NOT NULL, cents INTEGER NOT NULL, settlement VARCHAR(32));

-- These stand in for other companies' systems, and never share a transaction with the shop.
CREATE TABLE IF NOT EXISTS provider_charges (
    id         VARCHAR(64) NOT NULL PRIMARY KEY,
    order_id   VARCHAR(64) NOT NULL,
    cents      INTEGER NOT NULL
);
CREATE TABLE IF NOT EXISTS provider_texts (
    idempotency_key VARCHAR(64) NOT NULL PRIMARY KEY,
    order_id   VARCHAR(64) NOT NULL
)
