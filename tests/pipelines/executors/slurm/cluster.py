"""A real Slurm in a private folder, on loopback. As a script, it runs one in FOLDER until it is signalled.

Its nodes are daemons of this one machine, and their GPUs are stand-in devices that Slurm really hands out.
"""

import contextlib
import getpass
import ipaddress
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

NODES = ("gpu1", "gpu2")
# Slurm wants a device file for each GPU, and tells them apart by their numbers.
DEVICES = ("/dev/null", "/dev/zero")
DAEMON_PATH = os.pathsep.join([os.environ.get("PATH", os.defpath), "/usr/sbin"])

_SETTINGS = """\
ClusterName=test
SlurmctldHost={host}({address})
SlurmctldPort={port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
PlugStackConfig={folder}/plugstack.conf
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
GresTypes=gpu
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
MessageTimeout={patience}
KillWait=5
ReturnToService=2
{nodes}
PartitionName=main Nodes=ALL Default=YES
PartitionName=first Nodes=gpu1
PartitionName=urgent Nodes=gpu1 PriorityTier=2
PartitionName=short Nodes=ALL MaxTime=10 MaxNodes=1
PartitionName=closed Nodes=ALL State=DOWN Hidden=YES
"""


def obstacle():
    """Say why no cluster can be started here, if none can."""
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        if not shutil.which(program, path=DAEMON_PATH):
            return f"{program} is not installed (Debian's slurm-wlm and munge)"
    if os.geteuid():
        return "Slurm's daemons need root"
    # Slurm can be told to bind only the address of the host's name, but not which address that is.
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        return "this host's name does not resolve to a loopback address"
    return None


class Cluster:
    """`patience` is how many seconds a command waits for a controller that does not answer."""

    def __init__(self, folder, *, patience=20):
        self.folder = Path(folder)
        self.conf = self.folder / "slurm.conf"
        self._patience = patience
        self._daemons = {}

    def __enter__(self):
        try:
            self._configure()
            self._start_munge()
            self.start_controller()
            for node in NODES:
                self._start(node, "slurmd", "-D", "-N", node)
            self._wait(self._idle)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        try:
            if set(NODES) <= set(self._daemons):
                self.restore()
        finally:
            for name in reversed(list(self._daemons)):
                self._stop(name)

    def run(self, *command):
        return subprocess.check_output(command, env=self._variables(), cwd=self.folder, text=True)

    def queue(self, column="%i", *options):
        """Give one of squeue's columns."""
        return self.run("squeue", "--all", "--noheader", f"--format={column}", *options).splitlines()

    def restore(self):
        """Leave it up, empty and with every node in service."""
        if "slurmctld" not in self._daemons:
            self.start_controller()
        self._ask("scancel", *self.queue())
        for node in NODES:
            self._ask("scontrol", "update", f"NodeName={node}", "State=RESUME")
        self._wait(lambda: not self.queue() and self._idle())

    @contextlib.contextmanager
    def setting(self, line):
        usual = self.conf.read_text()
        try:
            self._restart_with(f"{usual}{line}\n")
            yield
        finally:
            self._restart_with(usual)

    def start_controller(self):
        self._start("slurmctld", "slurmctld", "-D")
        self._wait(lambda: "UP" in self._ask("scontrol", "ping"))

    def stop_controller(self):
        self._stop("slurmctld")

    @contextlib.contextmanager
    def frozen_controller(self):
        """Requests still reach its socket, and take effect once it thaws."""
        self._daemons["slurmctld"].send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._daemons["slurmctld"].send_signal(signal.SIGCONT)

    def _restart_with(self, settings):
        self.stop_controller()
        self.conf.write_text(settings)
        self.start_controller()
        self._wait(self._idle)

    def _idle(self):
        return self._ask("sinfo", "-hNp", "main", "-o%t").split() == ["idle"] * len(NODES)

    def _configure(self):
        if reason := obstacle():
            raise RuntimeError(reason)
        host = socket.gethostname()
        address = socket.gethostbyname(host)
        host = host.partition(".")[0]
        with contextlib.ExitStack() as held:
            sockets = [held.enter_context(socket.create_server((address, 0))) for _ in range(len(NODES) + 1)]
            port, *ports = (server.getsockname()[1] for server in sockets)
        nodes = "\n".join(
            f"NodeName={node} NodeHostname={host} NodeAddr={address} Port={own}"
            f" CPUs=8 Gres=gpu:{len(DEVICES)}"
            for node, own in zip(NODES, ports, strict=True)
        )
        (self.folder / "state").mkdir(parents=True)
        (self.folder / "plugstack.conf").touch()
        (self.folder / "gres.conf").write_text("".join(f"Name=gpu File={device}\n" for device in DEVICES))
        self.conf.write_text(
            _SETTINGS.format(
                host=host,
                address=address,
                port=port,
                user=getpass.getuser(),
                folder=self.folder,
                patience=self._patience,
                nodes=nodes,
            )
        )

    def _start_munge(self):
        (self.folder / "munge.key").touch(mode=0o600)
        (self.folder / "munge.key").write_bytes(os.urandom(128))
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        options = (f"--{option}={self.folder}/munge.{suffix}" for option, suffix in files.items())
        # Without --force it refuses a socket in a folder that other users cannot enter.
        self._start("munged", "munged", "--foreground", "--force", *options)
        self._wait((self.folder / "munge.socket").exists)

    def _start(self, name, *command):
        with (self.folder / f"{name}.log").open("ab") as log:
            self._daemons[name] = subprocess.Popen(
                command, env=self._variables(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _stop(self, name):
        daemon = self._daemons.pop(name)
        daemon.terminate()
        try:
            daemon.wait(30)
        except subprocess.TimeoutExpired:
            daemon.kill()
            daemon.wait()

    def _ask(self, *command):
        return subprocess.run(command, env=self._variables(), capture_output=True, text=True).stdout

    def _variables(self):
        return {"PATH": DAEMON_PATH, "SLURM_CONF": str(self.conf)}

    def _wait(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            for name, daemon in self._daemons.items():
                if daemon.poll() is not None:
                    raise RuntimeError(f"{name} died:\n{(self.folder / f'{name}.log').read_text()[-2000:]}")
            if time.monotonic() > deadline:
                raise RuntimeError(f"Slurm did not settle; its logs are in {self.folder}")
            time.sleep(0.05)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with Cluster(sys.argv[1]) as cluster:
        (cluster.folder / "ready").touch()
        signal.pause()
