"""The OpenAI-compatible HTTP server behind `stagebot-engine serve`."""
