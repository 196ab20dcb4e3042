"""Forms made from JSON Schemas."""

from flowmill.console.forms.answers import answer_form
from flowmill.console.forms.form import Form

__all__ = ["Form", "answer_form"]
