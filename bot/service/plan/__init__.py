"""From a commit to a stored pipeline: read the commit, make the plan, store it."""
