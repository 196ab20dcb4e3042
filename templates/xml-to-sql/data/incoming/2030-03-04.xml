<?xml version="1.0" encoding="UTF-8"?>
<orders>
  <order number="1001">
    <day>2030-03-04</day>
    <customer>bakery@example.com</customer>
    <line product="rye-25kg"><quantity>2</quantity><price>41.00</price></line>
    <line product="spelt-5kg"><quantity>1</quantity><price>14.50</price></line>
  </order>
  <order number="1002">
    <day>2030-03-04</day>
    <customer>cafe@example.com</customer>
    <line product="wheat-1kg"><quantity>6</quantity><price>4.35</price></line>
  </order>
</orders>
