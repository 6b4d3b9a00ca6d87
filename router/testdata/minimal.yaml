service: shop
database:
  driver: sqlite
  dsn: shop.db
