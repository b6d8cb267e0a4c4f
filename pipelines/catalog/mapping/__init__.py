"""From tests to the stages that run them."""
