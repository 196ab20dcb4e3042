"""Script tasks of both formats: any language, as a process of this machine or in a container."""
