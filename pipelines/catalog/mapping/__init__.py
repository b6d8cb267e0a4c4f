"""Answers `stagebot map` and `stagebot waivers`: which stages run a test, and under which waivers."""
