"""The layers of a decoder. Each runs plain torch when its `sm` is None, and GPU kernels otherwise."""
