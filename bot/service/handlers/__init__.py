"""One file for each family of events. A handler looks at the world, then stores all it decided at once."""
