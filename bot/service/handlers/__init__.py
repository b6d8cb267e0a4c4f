"""One file for each kind of event. A handler reads the forge and git, then writes in one transaction."""
