"""What a build runs on its agent. It travels in the build's parameters, and needs only Python and git."""
