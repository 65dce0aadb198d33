# yaml-language-server: $schema=../schemas/manifest.json
defaults:
  from: { link: shop, table: << job >> }
  to: { link: warehouse, table: << job >> }

jobs:
  customers:
    depends_on: [seed_customers]
    to: { mode: replace, rename: { name: full_name } }

  # The first run loads every order. Later ones load only those that have changed since.
  orders:
    depends_on: [seed_orders]
    tags: [hourly]
    from:
      where: updated_at > << last_run >>
    to: { mode: upsert }
