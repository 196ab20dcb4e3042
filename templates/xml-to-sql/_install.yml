setup:
  title: XML to SQL
  description: Loads nested orders from XML files into two tables, in one transaction. It uses no model.
  value: templates/xml-to-sql
  version: 1.0.0
  example: flowmill run import-orders

datasets:
  - {type: workflow, path: workflows/import-orders.yml}
  - {type: workflow, path: workflows/sales-by-product.yml}
