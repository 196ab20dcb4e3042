"""Small PDFs."""

import io

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def pdf(*pages, title=None, bookmarks=(), password=None):
    """Each page is lines of plain text. A bookmark is its words and a page's index."""

    def named(**fields):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in fields.items()})

    writer, out = PdfWriter(), io.BytesIO()
    font = named(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        page, stream = writer.add_blank_page(600, 800), DecodedStreamObject()
        lines = " ".join(f"({line}) Tj T*" for line in text.splitlines())
        stream.set_data(f"BT /F 12 Tf 14 TL 50 750 Td {lines} ET".encode())
        page[NameObject("/Resources")] = named(Font=named(F=font))
        page.replace_contents(stream)
    if title:
        writer.add_metadata({"/Title": title})
    for words, place in bookmarks:
        writer.add_outline_item(title=words, page_number=place)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    writer.write(out)
    return out.getvalue()
