"""What follows a post-merge pipeline: notifications and waiver probes."""
