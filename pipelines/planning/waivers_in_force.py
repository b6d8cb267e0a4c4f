"""Decides which waivers are in force for a pull request, and which ones it adds or lifts."""

from dataclasses import dataclass

from pipelines.catalog.model import Waiver


@dataclass(frozen=True, kw_only=True)
class WaiverChanges:
    in_force: tuple[Waiver, ...]
    added: tuple[Waiver, ...] = ()
    lifted: tuple[Waiver, ...] = ()


def merge_waivers(
    *, base: tuple[Waiver, ...], merge_base: tuple[Waiver, ...], head: tuple[Waiver, ...]
) -> WaiverChanges:
    """Combine the head's waivers with the base's, leaving out those that the head removes."""
    in_base, in_merge_base, in_head = set(base), set(merge_base), set(head)
    new_on_base = (waiver for waiver in base if waiver not in in_head and waiver not in in_merge_base)
    return WaiverChanges(
        in_force=(*head, *new_on_base),
        added=tuple(waiver for waiver in head if waiver not in in_merge_base and waiver not in in_base),
        lifted=tuple(waiver for waiver in merge_base if waiver not in in_head),
    )
