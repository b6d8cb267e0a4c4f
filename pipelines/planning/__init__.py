"""Selection, fingerprints, reuse, shards and the gate. Nothing here does I/O."""
