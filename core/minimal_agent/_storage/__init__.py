"""A session's records: the log, its writer and the audit's recorder."""
