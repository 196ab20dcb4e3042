"""The store for one machine: a SQLite file that several processes may share."""
