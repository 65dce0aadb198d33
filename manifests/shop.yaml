# yaml-language-server: $schema=../schemas/manifest.json
# Fills the shop's database, which stands in for a production system.
defaults:
  from: { link: samples }
  to: { link: shop, mode: replace, key: [id] }

jobs:
  seed_customers:
    from: { path: customers.csv }
    to: { table: customers }

  seed_orders:
    from: { path: orders.csv }
    to: { table: orders }
