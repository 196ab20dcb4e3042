"""What a step does. Each task type is one file, registered as a plugin's would be."""
