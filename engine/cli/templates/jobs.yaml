jobs:
  orders:
    from: { link: samples, path: orders.csv }
    to: { link: warehouse, table: orders, mode: upsert, key: [id] }

  # After its first run, this reads only the rows that have changed.
  order_log:
    depends_on: [orders]
    from: { link: warehouse, table: orders, cursor: updated_at }
    to: { link: reports, path: order_log, format: parquet, mode: append }

  orders_by_customer:
    depends_on: [orders]
    from:
      link: warehouse
      query: select customer, count(*) as orders from orders group by customer
    to: { link: reports, path: orders_by_customer.csv, mode: replace }
