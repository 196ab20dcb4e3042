<?xml version="1.0" encoding="UTF-8"?>
<orders>
  <order number="1003">
    <day>2030-03-05</day>
    <customer>hotel@example.com</customer>
    <line product="rye-25kg"><quantity>1</quantity><price>41.00</price></line>
  </order>
</orders>
