# yaml-language-server: $schema=../../schemas/manifest.json
# MySQL into PostgreSQL, and a report from there into Parquet. The tests run this file.
vars:
  region: eu

links:
  shop:
    kind: mysql
    url: << env.SHOP_URL >>
    zero_dates: to_null
  warehouse:
    kind: postgres
    url: << env.WAREHOUSE_URL >>
  lake:
    url: file:lake

jobs:
  customers:
    from: { link: shop, table: customers }
    to: { link: warehouse, table: raw.customers, mode: replace }

  orders:
    depends_on: [customers]
    from:
      link: shop
      table: orders
      where: region = << vars.region >> and updated_at > << last_run >>
    to: { link: warehouse, table: raw.orders, mode: upsert, key: [id] }

  revenue:
    depends_on: [orders]
    from:
      link: warehouse
      query: select day, sum(total)::numeric(14,2) as total from raw.orders group by day
    to: { link: lake, path: revenue, format: parquet, mode: replace }
