"""`stagebot waivers`."""
