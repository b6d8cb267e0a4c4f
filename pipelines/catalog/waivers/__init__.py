"""Which stages and entries a waiver applies to, and how the waiver file is edited."""
