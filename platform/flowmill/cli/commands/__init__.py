"""One file for each command. Its `define(parser)` adds the arguments and sets `command`."""
