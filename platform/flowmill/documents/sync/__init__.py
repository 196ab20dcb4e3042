"""Mirroring a folder of Markdown, HTML, text and PDF files as the chunks of a collection."""
