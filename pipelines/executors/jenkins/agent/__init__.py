"""The code that runs on a Jenkins agent. It is sent with each build, and needs only Python and git."""
