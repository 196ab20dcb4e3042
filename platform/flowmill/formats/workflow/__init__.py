"""The workflow format: Machina's, and Flowmill's own."""

from flowmill.formats.workflow.files import ROOT_KEYS, read_definitions, references, secret_names, spec_of

__all__ = ["ROOT_KEYS", "read_definitions", "references", "secret_names", "spec_of"]
