"""The shared decoder, and one file for each model family that maps its `config.json` onto it."""
