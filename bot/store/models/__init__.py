"""The tables. A change here needs a migration, and a test compares the two."""

from bot.store.models.base import Base as Base
from bot.store.models.changes import Change as Change
from bot.store.models.changes import ChangeKind as ChangeKind
from bot.store.models.changes import Sighting as Sighting
from bot.store.models.fleet import Lease as Lease
from bot.store.models.fleet import Pause as Pause
from bot.store.models.messages import Cursor as Cursor
from bot.store.models.messages import InboxEvent as InboxEvent
from bot.store.models.messages import Message as Message
from bot.store.models.pipelines import Job as Job
from bot.store.models.pipelines import Need as Need
from bot.store.models.pipelines import Override as Override
from bot.store.models.pipelines import Pipeline as Pipeline
from bot.store.models.pipelines import Shard as Shard
from bot.store.models.results import Duration as Duration
from bot.store.models.results import Flake as Flake
from bot.store.models.results import KnownFailure as KnownFailure
from bot.store.models.results import LatestResult as LatestResult
from bot.store.models.results import Result as Result
from bot.store.models.results import TestRun as TestRun
