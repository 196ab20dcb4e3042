"""What Flowmill keeps. Each module here is an interface; each folder implements them all on one database."""
