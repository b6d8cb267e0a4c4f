"""How the API and `stagebot doctor` name a pull request or a branch."""

from dataclasses import dataclass

from bot.store.models import Change, ChangeKind


@dataclass(frozen=True, kw_only=True)
class ChangeName:
    """A pull request or a branch. A local run's repository is a path, and its name is a branch."""

    id: int
    repository: str
    kind: ChangeKind
    name: str


def change_name(change: Change) -> ChangeName:
    return ChangeName(id=change.id, repository=change.repository, kind=change.kind, name=change.name)
