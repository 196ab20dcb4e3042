"""Where runs execute when there are many machines. Temporal picks the worker, keeps the timers and notices deaths."""
