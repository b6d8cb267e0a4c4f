"""How much the runtime takes on at once."""

from typing import Annotated

from pydantic import Field, StrictBool

from engine.config.validation import Schema
from engine.runtime.paged_cache import PAGE_SIZE

# The longest sequence, whatever the model's configuration allows. It bounds the page and RoPE tables.
MAX_POSITIONS = 1 << 20


class Limits(Schema):
    # The most memory for the KV cache. None is all that the device can spare. It is taken only as needed.
    kv_cache_gb: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    prefix_cache: StrictBool = True
    # The most requests that run at once. Others wait.
    sequences: Annotated[int, Field(ge=1)] = 1024
    # The most tokens in one step: enough to fill the tiles of every expert, with about 1 GB of activations.
    step_tokens: Annotated[int, Field(ge=1)] = 8192
    page_size: int = PAGE_SIZE
