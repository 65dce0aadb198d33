# yaml-language-server: $schema=../schemas/manifest.json
# A demo that needs no server: `engine apply manifests/`. All that it writes goes to manifests/out.
vars:
  big_order: 100

links:
  samples:
    url: file:data
  shop:
    url: sqlite:out/shop.db
  warehouse:
    url: sqlite:out/warehouse.db
  lake:
    url: file:out/lake
