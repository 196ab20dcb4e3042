"""The `batch` task: every row of some files through a prompt or a workflow, once."""
