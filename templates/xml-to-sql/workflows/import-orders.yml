workflow:
  name: import-orders
  title: Import orders from XML
  description: Loads the orders in `files`. One that is there already is replaced, so a file can be loaded twice.
  jobs:
    - name: inbox
      enabled: false
      poll: {type: file, config: {action: list, from: data/incoming/*.xml}}
      inputs: {files: "$['files']"}
  inputs:
    files: $.get('files', 'data/incoming/*.xml')
  outputs:
    orders: len($['orders'])
    lines: len($['lines'])
    workflow-status: "'executed' if $['orders'] else 'skipped'"
  tasks:
    # Files are read in name order, so of two versions of an order the later one stays.
    - type: file
      name: read-orders
      config: {action: read, from: "$.get('files')", format: xml, element: order}
      outputs:
        found: "{order['@number']: order for order in $['rows']}.values()"

    # In XML every value is text, and a child is a list only where it is repeated.
    - type: expression
      name: flatten
      outputs:
        orders: |
          [
            {'number': order['@number'], 'day': date.fromisoformat(order['day']), 'customer': order['customer']}
            for order in $.get('found')
          ]
        lines: |
          [
            {
              'number': order['@number'],
              'product': line['@product'],
              'quantity': int(line['quantity']),
              'cents': round(float(line['price']) * 100),
            }
            for order in $.get('found')
            for line in (order['line'] if isinstance(order.get('line'), list) else [order.get('line')])
            if line
          ]

    # One task is one transaction, so an order is never stored without its lines.
    - type: sql
      name: store
      inputs:
        orders: $['orders']
        lines: $['lines']
      config:
        url: sqlite:orders.db
        query: |
          create table if not exists orders (number text primary key, day text, customer text);
          create table if not exists order_lines (number text, product text, quantity integer, cents integer);
          create index if not exists lines_by_order on order_lines (number);

          replace into orders
          select value ->> 'number', value ->> 'day', value ->> 'customer' from json_each(:orders);

          delete from order_lines where number in (select value ->> 'number' from json_each(:orders));
          insert into order_lines
          select value ->> 'number', value ->> 'product', value ->> 'quantity', value ->> 'cents' from json_each(:lines);
