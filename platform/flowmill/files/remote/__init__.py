"""Object storage, on obstore. Imported only once a URL names a bucket."""
