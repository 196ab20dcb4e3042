workflow:
  name: sales-by-product
  title: Sales by product
  description: Adds up the order lines that import-orders has loaded.
  outputs:
    sales: $.get('sales')
    workflow-status: "'executed'"
  tasks:
    - type: sql
      name: add-up
      config:
        url: sqlite:orders.db
        query: |
          select product, sum(quantity) as quantity, sum(quantity * cents) / 100.0 as eur
          from order_lines group by product order by eur desc
      outputs:
        sales: $['rows']
