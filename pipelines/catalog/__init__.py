"""The stage table, the test lists and the waivers, and the mapping between tests and stages."""
