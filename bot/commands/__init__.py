"""From the text of a comment to a typed command, and the help that comes from the same definition."""
