"""From the training thread to the file: buffer and step clock -> ledger -> recorder -> outbox -> destination."""
