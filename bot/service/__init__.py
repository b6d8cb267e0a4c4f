"""The loops: inbox, handlers, reconciler, outbox."""
