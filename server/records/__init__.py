"""What the server tells of its work: the log, the audit log, metrics and spans."""
