"""Which waivers apply to which stages, entries and tests."""
