<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0" xmlns:atom="http://www.w3.org/2005/Atom">
  <channel>
    <title>Valley news</title>
    <link>https://news.example.com/</link>
    <description>Imaginary news of an imaginary valley</description>
    <item>
      <title>Alder Brook Mill wins a prize for its rye</title>
      <atom:link rel="related" href="https://news.example.com/prizes"/>
      <link>https://news.example.com/rye-prize</link>
      <description>The judges called it the finest flour that they had tasted in years.</description>
    </item>
    <item>
      <title>Spelt flour recalled</title>
      <link>https://news.example.com/spelt-recall</link>
      <description><![CDATA[<p><b>Alder Brook</b> Mill has recalled 300 bags after customers found grit in them.</p>]]></description>
    </item>
    <item>
      <title>Station car park closes for repairs</title>
      <link>https://news.example.com/car-park</link>
      <description>The work is expected to take three weeks.</description>
    </item>
  </channel>
</rss>
