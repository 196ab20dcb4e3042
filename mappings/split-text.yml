mapping:
  name: split-text
  title: Split text
  description: >-
    Cuts `text` into `passages` of at most 800 characters. Each paragraph is cut apart from the others, so an edit
    changes only its own passages. A Markdown heading stays with the paragraph below it. A long paragraph is cut
    after a sentence, else at a line end or a space, else anywhere.
  outputs:
    passages: |
      [
        passage.strip()
        for paragraph in re.split(
          r'\n\s*\n',
          re.sub(r'(?m)^(#{1,6} .*)\n\s*\n', r'\1\n', str($['text']).replace('\r\n', '\n'))
        )
        for passage in re.findall(
          r'\S.{0,799}\Z|\S.{200,798}(?:[.!?](?=\s)|[。！？])|\S.{200,799}(?=\n)|\S.{200,799}(?=\s)|\S.{0,799}',
          paragraph.strip(),
          re.S
        )
      ]
