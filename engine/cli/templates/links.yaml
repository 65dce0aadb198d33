links:
  samples:
    url: file:../data
  warehouse:
    url: sqlite:../out/warehouse.db
  reports:
    url: file:../out/reports

# `--env prod` would lay this over the links above.
# environments:
#   prod:
#     links:
#       warehouse:
#         url: postgres://etl@db.example.com/warehouse
#         password: << env.WAREHOUSE_PASSWORD >>
