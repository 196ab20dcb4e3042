"""Templates, folders of YAML files and the built-in library, read into definitions and documents."""
