from tests.support.brokers import kafka_server, queue, sqs_server  # noqa: F401
