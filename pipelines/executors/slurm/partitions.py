"""A cluster's partitions and nodes, as scontrol describes them."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

from pipelines.worker.protocol.cpu_names import architecture

_FIELD = re.compile(r"(?:^| )(\w+)=(\S*)")
_GPUS = re.compile(r"(?:^|,)gpu(?::[^:,(]+)*?:(\d+)(?=$|[,(])")
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::(\d+))?(?::(\d+))?")
_OUT_OF_SERVICE = re.compile(
    r"(?<!POWER_)(?<!POWERED_)(?<!POWERING_)DOWN|DRAIN|FAIL|MAINT|FUTURE|INVAL|NOT_RESP|\*"
)


@dataclass(frozen=True, kw_only=True)
class SlurmNode:
    name: str
    gpus: int
    in_service: bool
    # Slurm knows it only once the node has been up.
    cpu: str | None = None

    def has_cpu(self, cpu: str | None) -> bool:
        return cpu is None or self.cpu in (None, cpu)


@dataclass(frozen=True, kw_only=True)
class Partition:
    name: str
    nodes: tuple[SlurmNode, ...]
    max_nodes: float = math.inf
    max_seconds: float = math.inf

    def obstacle(self, *, nodes: int, gpus: int, cpu: str | None = None) -> str | None:
        """Return why the partition can never provide `nodes` nodes with `gpus` GPUs each, or None."""
        found = sum(node.gpus >= gpus and node.has_cpu(cpu) for node in self.nodes)
        kind = f"{cpu} node" if cpu else "node"
        wanted = f"{nodes} {kind}{'s' * (nodes > 1)}" + (
            f" with {gpus} GPU{'s' * (gpus > 1)}" if gpus else ""
        )
        if found < nodes:
            return f"it needs {wanted}, and the Slurm partition {self.name} has {found}"
        if self.max_nodes < nodes:
            return f"it needs {wanted}, and the Slurm partition {self.name} allows {self.max_nodes:g}"
        return None

    def without(self, names: Collection[str]) -> "Partition":
        return replace(self, nodes=tuple(node for node in self.nodes if node.name not in names))

    def avoidable(self, names: Collection[str], *, nodes: int, gpus: int) -> list[str]:
        """Return this partition's nodes among `names`, or [] if the others could not run the job now."""
        rest = sum(node.in_service and node.gpus >= gpus for node in self.nodes if node.name not in names)
        return [node.name for node in self.nodes if node.name in names] if rest >= nodes else []


@dataclass(frozen=True)
class ClusterLayout:
    partitions: Mapping[str, Partition]
    default: str | None

    def partition(self, label: str | None) -> Partition | None:
        """Find a partition, or the default one. A comma-separated list is merged into one partition."""
        label = label or self.default or ""
        if any(name not in self.partitions for name in label.split(",")):
            return None
        parts = [self.partitions[name] for name in label.split(",")]
        return Partition(
            name=label,
            nodes=tuple(dict.fromkeys(node for part in parts for node in part.nodes)),
            max_nodes=max(part.max_nodes for part in parts),
            max_seconds=min(part.max_seconds for part in parts),
        )


def parse_layout(partitions: str, nodes: str) -> ClusterLayout:
    """Read the answers of `scontrol --oneliner show partition` and `show node`."""
    members: dict[str, list[SlurmNode]] = {}
    for fields in _records(nodes, "NodeName"):
        node = SlurmNode(
            name=fields["NodeName"],
            gpus=sum(map(int, _GPUS.findall(fields.get("Gres", "")))),
            in_service=not _OUT_OF_SERVICE.search(fields.get("State", "")),
            cpu=architecture(fields.get("Arch", "")) or None,
        )
        for name in fields.get("Partitions", "").split(","):
            members.setdefault(name, []).append(node)
    found, default = {}, None
    for fields in _records(partitions, "PartitionName"):
        name, max_nodes = fields["PartitionName"], fields.get("MaxNodes", "")
        found[name] = Partition(
            name=name,
            nodes=tuple(members.get(name, ())),
            max_nodes=int(max_nodes) if max_nodes.isdecimal() else math.inf,
            max_seconds=parse_time(fields.get("MaxTime", "")) or math.inf,
        )
        if fields.get("Default") == "YES":
            default = name
    return ClusterLayout(found, default)


def parse_time(text: str) -> int | None:
    """Return the seconds of `M`, `M:S`, `H:M:S`, `D-H`, `D-H:M` or `D-H:M:S`, and None for anything else."""
    match = _TIME.fullmatch(text)
    if match is None:
        return None
    days, first, second, third = (int(number or 0) for number in match.groups())
    if match[1] is None and match[4] is None:
        return first * 60 + second
    return ((days * 24 + first) * 60 + second) * 60 + third


def _records(text: str, key: str) -> Iterator[dict[str, str]]:
    for line in text.splitlines():
        if line.startswith(f"{key}="):
            # Keep the first value of each field, since a node's free-text reason may look like a field.
            yield dict(reversed(_FIELD.findall(line)))
