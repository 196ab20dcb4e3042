"""The flow format: the YAML of MyMagic and Kestra."""
