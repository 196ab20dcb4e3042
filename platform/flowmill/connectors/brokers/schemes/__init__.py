"""One module for each kind of broker, named after its URL scheme and its extra. Each has a class `Client(Broker)`."""
