"""Pebble templates, compiled to closures, with limits on work and size."""

from flowmill.expressions.pebble.ion import read_ion, to_ion, write_ion
from flowmill.expressions.pebble.template import Template, compile_template
from flowmill.expressions.pebble.values import to_text

__all__ = ["Template", "compile_template", "read_ion", "to_ion", "to_text", "write_ion"]
