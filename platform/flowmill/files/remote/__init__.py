"""Buckets, on obstore, and SFTP and FTP servers. Imported only once a URL names one."""
