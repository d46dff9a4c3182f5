"""The review page: a small web server on loopback, which is one more client of the daemon."""
