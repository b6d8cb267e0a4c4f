"""The parts of a decoder. Each has a plain-torch reference path, and a tuned path for the GPU."""
