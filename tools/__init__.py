"""Programs that check the whole product: the GPU demo and the chaos run."""
