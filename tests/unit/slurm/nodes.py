"""A scratch host with a running driver, two sockets of four cores, and Slurm's files."""

from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.slurm_gres import GRES_OPTIONS, GRES_STEPS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._slurm.component import GresComponent

from tests.unit.facts.hosts import H100, LIB, bus, gpu_xml, log_xml
from tests.unit.installers.scratch_host import ScratchHost

GRES = {**GRES_OPTIONS, **GRES_STEPS}, GresComponent().provision
PATH, SLURM_CONF = "/etc/slurm/gres.conf", "/etc/slurm/slurm.conf"
MODEL = "nvidia_h100_80gb_hbm3"
SHAPE = "Sockets=2 CoresPerSocket=4 ThreadsPerCore=2"
MIXED = {2: "3g.40gb", 7: "1g.10gb", 8: "1g.10gb"}  # by the instance's id


def capability(minor, instance):
    """As in the driver's mig-minors: 135 for each GPU, and 9 for each instance."""
    return 3 + 135 * minor + 9 * instance


class Node(ScratchHost):
    def __init__(self, directory, name, minors=(0, 1)):
        super().__init__(directory)
        self.name, self.minors, self.mig, self.nvlinks, self.lost = name, list(minors), {}, 0, None
        self.model, self.modes, self.slurm_version, self.reconfigures = "NVIDIA H100 80GB HBM3", "", "22.05.8", 0
        self.write("/proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.95.05  R\n")
        self.library(LIB, "libnvidia-ml", "580.95.05", 1)
        self.write("/etc/default/slurmd", f'SLURMD_OPTIONS="-N {name}"\n')
        self.write("/usr/sbin/slurmd")
        for index, minor in enumerate(minors):
            self.pci(bus(index), H100, driver="nvidia")
            self.write(f"/dev/nvidia{minor}")
            self.near(index, range(2 * index // len(minors), 16, 2))
        # As on many Intel servers: the sockets take turns, and CPU 8 is the second thread of CPU 0.
        self.cpus({cpu: (cpu % 2, [cpu % 8, cpu % 8 + 8]) for cpu in range(16)})

    def cpus(self, table):
        self.write("/sys/devices/system/cpu/online", f"0-{len(table) - 1}")
        for cpu, (package, threads) in table.items():
            self.write(f"/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id", str(package))
            self.write(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", ",".join(map(str, threads)))

    def near(self, gpu, cpus):
        self.write(f"/sys/bus/pci/devices/{bus(gpu)}/local_cpulist", ",".join(map(str, cpus)))

    def split(self, gpu, instances):
        self.mig[gpu], rows = instances, []
        for index, layout in self.mig.items():
            for instance in layout:
                minor, first = self.minors[index], capability(self.minors[index], instance)
                rows += [f"gpu{minor}/gi{instance}/access {first}", f"gpu{minor}/gi{instance}/ci0/access {first + 1}"]
                self.put({f"/dev/nvidia-caps/nvidia-cap{number}": "" for number in (first, first + 1)})
        self.write("/proc/driver/nvidia-caps/mig-minors", "\n".join(["config 1", "monitor 2", *rows]))

    def slurm_conf(self, gres, shape=SHAPE, more="", nodes=None):
        line = f"NodeName={nodes or self.name} {shape} {f'Gres={gres}' if gres else ''}"
        self.write(SLURM_CONF, f"ClusterName=Lab\nGresTypes=gpu,mps\nTaskPlugin=task/cgroup\n{more}\n{line}\n")
        self.write("/etc/slurm/cgroup.conf", "ConstrainDevices=yes\n")

    def add_nvml(self, library="libnvidia-ml.so"):
        self.write(f"{LIB}/slurm-wlm/gpu_nvml.so")
        self.write(f"{LIB}/{library}")

    def start_slurmd(self):
        self.update("units", {"slurmd.service": 1})

    def start_step(self, title="slurmstepd: [7.batch]"):
        self.write("/proc/77/comm", "slurmstepd")
        self.write("/proc/77/cmdline", title)
        self.write("/proc/77/status", "Uid:\t0\t0\t0\t0\n")

    def text(self, path=PATH):
        return self.path(path).read_bytes().decode("utf-8", "surrogateescape")

    def lines(self, path=PATH):
        """Those that Slurm reads, without this node's name."""
        active = [line for line in self.text(path).splitlines() if line.strip() and not line.startswith("#")]
        return [line.removeprefix(f"NodeName={self.name} ") for line in active]


def nvidia_smi(programs, *arguments):
    node = programs.host
    gpus = range(len(node.minors))
    if arguments == ("-L",):
        return "".join(
            f"GPU {gpu}: {node.model} (UUID: GPU-{gpu})\n"
            + "".join(
                f"  MIG {profile}     Device  {index}: (UUID: MIG-{gpu}-{index})\n"
                for index, profile in enumerate(node.mig.get(gpu, {}).values())
            )
            for gpu in gpus
        )
    if arguments == ("topo", "-m"):
        link = f"NV{node.nvlinks}" if node.nvlinks else "SYS"
        rows = ["\t".join([f"GPU{gpu}", *(" X " if other == gpu else link for other in gpus)]) for gpu in gpus]
        return "\n".join(["\t".join(["", *(f"GPU{gpu}" for gpu in gpus)]), *rows])
    if arguments != ("-q", "-x"):
        return node.modes if "mig.mode" in arguments[0] else ""
    return log_xml(*(_gpu(node, gpu) for gpu in gpus if gpu != node.lost))


def _gpu(node, gpu):
    devices = "".join(
        f"<mig_device><index>{index}</index><gpu_instance_id>{instance}</gpu_instance_id>"
        "<compute_instance_id>0</compute_instance_id></mig_device>"
        for index, instance in enumerate(node.mig.get(gpu, ()))
    )
    mode = f"<mig_mode><current_mig>{'Enabled' if gpu in node.mig else 'Disabled'}</current_mig></mig_mode>"
    xml = gpu_xml(gpu, name=node.model, extra=f"{mode}<mig_devices>{devices}</mig_devices>")
    return xml.replace(f"<minor_number>{gpu}<", f"<minor_number>{node.minors[gpu]}<")


def scontrol(programs, word):
    assert word == "reconfigure"
    programs.host.reconfigures += 1
