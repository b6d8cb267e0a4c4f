"""The pull request commands (`run`, `plan`, `status`, `kill`, `skip`, `reuse-pipeline`) in a terminal."""
