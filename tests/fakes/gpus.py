"""A fake `nvidia-smi`, which answers `--query-gpu` in the CSV format of the real one."""

import os
import sys
import uuid

H100 = ("NVIDIA H100 80GB HBM3", "9.0")
H200 = ("NVIDIA H200", "9.0")
B200 = ("NVIDIA B200", "10.0")

# Like the real program, it pays no attention to CUDA_VISIBLE_DEVICES.
_PROGRAM = """\
import sys

gpus, complaint = {gpus!r}, {complaint!r}
options = dict(word.split("=", 1) for word in sys.argv[1:])
fields, formats = options["--query-gpu"].split(","), options["--format"].split(",")
if complaint:
    print(complaint)
    sys.exit(9)
if not gpus:
    print("No devices were found")
    sys.exit(6)
for field in set(fields) - set(gpus[0]):
    print(f'Field "{{field}}" is not a valid field to query.')
    sys.exit(2)
if "noheader" not in formats:
    print(", ".join(fields))
for gpu in gpus:
    print(", ".join(gpu[field] for field in fields))
"""


class FakeGpus:
    """Puts the program first on PATH, and hides any real GPU. The machine has none until `install`."""

    def __init__(self, folder, monkeypatch):
        self._folder = folder
        self.uuids = []
        folder.mkdir(parents=True, exist_ok=True)
        monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        self.install()

    def install(self, *models, driver="580.65.06"):
        """Give the machine these GPUs, each a name and a compute capability."""
        self.uuids = [f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, str(index))}" for index in range(len(models))]
        gpus = [
            {
                "index": str(i),
                "uuid": self.uuids[i],
                "name": name,
                "compute_cap": sm,
                "driver_version": driver,
            }
            for i, (name, sm) in enumerate(models)
        ]
        self._write(gpus, None)

    def break_driver(self):
        self._write([], "Failed to initialize NVML: Driver/library version mismatch")

    def _write(self, gpus, complaint):
        source = self._folder / "nvidia_smi.py"
        source.write_text(_PROGRAM.format(gpus=gpus, complaint=complaint))
        # A new file takes the old one's place, as in a driver upgrade.
        draft = self._folder / "draft"
        draft.write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "{source}" "$@"\n')
        draft.chmod(0o755)
        draft.replace(self._folder / "nvidia-smi")
