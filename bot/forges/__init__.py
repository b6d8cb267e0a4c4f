"""A forge hosts repositories and pull requests. It is GitHub, or a local checkout that stands in for it."""
