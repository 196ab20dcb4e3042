"""Sandboxed Python expressions over `$`, with limits on work and size."""

from flowmill.expressions.python.expression import Expression, Names, compile_expression, compile_value
from flowmill.expressions.python.filters import DROPPED

__all__ = ["DROPPED", "Expression", "Names", "compile_expression", "compile_value"]
