---
ancestor: null
releases:
  0.1.0:
    release_date: "2026-12-25"
    changes:
      major_changes:
        - Playbooks ``provision`` and ``plan``, and the roles ``nvidia_driver``, ``cuda_toolkit`` and ``cudnn``.
        - Filter ``resolve_stack``, and choosing a stack with ``gpufleet_framework``.
        - Toolkits and cuDNN from archives, runfiles, conda and local installers, in any prefix and without root.
        - Module ``cuda_verify`` and playbook ``verify``.
        - Module ``nvidia_gpu_facts``, playbooks ``group`` and ``report``, and host selection with ``gpufleet_where``.
  0.2.0:
    release_date: "2026-12-25"
    changes:
      major_changes:
        - Playbook ``upgrade`` drains, switches, verifies and rolls back a live fleet, under Slurm or Kubernetes.
        - Playbook ``bundle`` and ``gpufleet_bundle``, for air-gapped fleets and for downloading once.
        - Playbook ``uninstall``, and the role ``nvidia_container_toolkit``.
        - Fabric Manager on hosts with NVSwitches.
        - Secure Boot, with a site key or Ubuntu's signed modules.
        - The driver from a runfile or a local installer, compute-only, and taken over from an install by hand.
        - Module parameters, ``nvidia-peermem``, and device files before the scheduler starts.
        - The variables of ``nvidia.nvidia_driver`` and DeepOps work where they have a meaning.
        - Proxies with ``gpufleet_proxy``, and ``gpufleet_ca_path`` for packages too.
      minor_changes:
        - The first run on an existing host may add header packages, the next kernel's module and Fabric Manager.
          A driver of ours also gets the unit for its device files. No driver is reloaded for these.
        - Under Secure Boot, a new driver whose module would not load is refused before any change.
        - A driver that came from two sources is refused until it is taken over.
        - A variable that starts with a role's name and is not one of its own is an error.
        - The driver of DGX OS, a vGPU guest or the GPU Operator is left alone.
        - Playbooks and roles skip Jetson, Windows and unsupported systems with a reason, and do not fail on them.
        - "``nvidia_driver_branch`` now applies wherever ``nvidia_driver_version`` is ``auto``."
        - Hosts without Python 3.9 are skipped too, and the table gives the fix.
        - A package install needs room in ``/usr`` for its growth plus 100 MB.
        - A first ``provision`` refreshes the package index once, and a run with nothing to change is faster.
        - NVIDIA's pinning package comes with its driver on apt hosts.
        - Facts ``host.driver_owner`` and ``host.dkms_key_enrolled``.
      bugfixes:
        - A driver replacement that was killed is finished by the next run.
        - Lists and mappings work as text from ``-e`` and INI inventories.
        - A package that was removed from a driver of ours is put back.
        - WSL2 gets a toolkit and cuDNN with ``auto``.
        - The next boot's kernel is found where ``GRUB_DEFAULT`` is a position in the menu.
        - Secure Boot counts as off where shim's validation is switched off.
        - An rpm transaction that was killed or ran out of disk is finished, and dnf's exit status alone is not trusted.
        - On EL, OpenSSH is upgraded too where the kernel's headers bring another minor release of OpenSSL.
        - dpkg and DKMS work under ``su``, and under ``sudo`` without ``secure_path``.
        - Module ``cuda_verify`` waits for a Fabric Manager that is still starting.
        - The 32-bit copies of the driver's libraries move with it on apt hosts.
        - Debian's non-free works beside an entry with ``trusted`` or ``check-valid-until``.
        - A cuDNN file on the controller is found relative to the current directory too.
  0.3.0:
    release_date: "2026-12-30"
    changes:
      breaking_changes:
        - "``plan``, ``provision``, ``upgrade`` and the roles fail a GPU host with an unsupported system or no usable
          Python, and ``verify`` fails the latter. They skipped it. So it is for a host with no GPU that names a toolkit,
          and in ``uninstall`` for one that has our record. To upgrade: install Python 3.9 there, or leave it out with
          ``--limit``."
        - "``provision`` fails a host with nothing to change if a check has failed there or its facts show an error.
          It verifies each host once after each boot. To upgrade: run ``report`` and ``verify``, and repair what they
          name."
        - "``verify``, ``cuda_verify`` and ``provision`` fail on an error of the facts, and on a GPU host that has no
          driver or whose GPUs cannot be checked. ``provision`` still passes where you ask for no driver. To upgrade:
          where the GPUs are meant to be out of reach, set
          ``gpufleet_verify_skip: [driver, kernel, bandwidth, cudnn_handle, framework_gpu]``."
        - "``report`` and the groups count failed checks, damaged files, a kernel that cannot boot, a pending reboot
          and a GPU host without Python, so ``gpufleet_report_fail_on`` can fail more hosts. To upgrade: follow each
          problem's fix."
        - "``upgrade`` returns no node to service while a check fails, however old the fault, and exits non-zero. A
          broken node with nothing to upgrade is ``unhealthy``, and counts as a failure. To upgrade: run ``verify``
          first, and repair those nodes or leave them out."
        - "``upgrade`` stops at GPUs that its login may not open for a library upgrade or a rollback too. To upgrade:
          add ``unverified`` to ``gpufleet_upgrade_accept``."
        - "``upgrade`` rolls back a driver that cannot run the default toolkit. To upgrade: change the default first."
        - "``upgrade`` refuses a node whose Slurm partition has power saving. To upgrade: add it to
          ``SuspendExcNodes``."
        - "``plan`` and ``--check`` fail where a source cannot be had. To upgrade: complete the mirror."
        - "On apt hosts, a run fails before dpkg starts where another package owns one of its files, and so does
          ``plan`` where it can tell. To upgrade: run the command in the message."
        - "No toolkit is installed whose ``nvcc`` cannot compile with the host's glibc. That is one before 13.0 on
          Debian 13, and before 13.2 on Ubuntu 26.04. A named one is refused. ``auto`` then installs neither toolkit
          nor cuDNN, as for a V100 or TensorFlow there. Installed ones stay. To upgrade: name a later toolkit, or use
          ``cuda_toolkit_components: [runtime]`` or the method ``conda``."
        - "A vGPU guest with no driver is refused. To upgrade: install the guest driver, give its runfile as
          ``nvidia_driver_src``, or set ``nvidia_driver_version: none``."
        - "On Arm, TensorFlow and PyTorch before 2.4 are refused, as they have no CUDA build there. To upgrade: name
          the toolkit in place of the framework."
        - "The headers of a second cuDNN major come from an archive, and are refused where no toolkit can take one.
          To upgrade: give a ``prefix``, or set ``cudnn_components: [runtime]``."
        - "The roles keep the distribution's toolkit, the HPC SDK and a toolkit on a login shell's ``PATH``, as
          ``resolve_stack`` does. To upgrade: name ``cuda_toolkit_version`` to get another beside it."
        - "Damage in a prefix whose ``src`` is gone fails the run, where it gave a warning. To upgrade: give the
          ``src`` again, or remove that install."
        - "A ``src`` with new content is installed, or refused if it is not the version that you name. To upgrade:
          correct the version or the file."
        - "A bundle build fails over damage in the files of a system that it does not build for. To upgrade: build for
          that system too."
        - "Replacing a driver also removes what stands in its way: ``nvidia-prime``, NVIDIA's EGL packages,
          ``glx-alternative-nvidia`` and the meta packages of ``cuda``. The toolkit stays. To upgrade: hold a package
          that must stay, and the run refuses."
        - "By package, ``development`` adds crt, NVML and NVTX, and ``compiler`` adds nvdisasm. Such hosts change once
          and keep their release. To upgrade: build their bundles again."
        - "New records in a prefix have format 2, which earlier releases refuse. To upgrade: update every controller
          that shares a prefix."
        - "Root does not work below a directory of its own that several users can write, or run a program that a user
          can change. It refuses a ``src`` without a checksum, a ``file://`` mirror or a bundle that another user can
          change. To upgrade: run the ``chmod`` or ``chown`` in the message, or give the ``checksum``."
        - "A user's toolkit is not on root's ``PATH``, and cannot be ``/usr/local/cuda`` beside NVIDIA's packages. To
          upgrade: list a toolkit of root's first."
        - "A prefix that is a link never replaces the toolkit that it leads to. To upgrade: give the real directory."
        - "``uninstall``, and ``state: absent`` without a prefix, leave copies of our installs, those of users and
          other hosts, and trees that are exported over NFS. To upgrade: name the prefix to remove one."
        - "``uninstall`` names and leaves what earlier releases downloaded into a ``gpufleet_cache_dir`` of your own.
          To upgrade: delete those files."
        - "``provision`` no longer resets a unit, script or repository entry of ours that was edited. To upgrade:
          delete the file to get ours again."
        - "``upgrade`` refuses a Kubernetes node whose drain would delete an ``emptyDir`` or ``ephemeral`` volume. To
          upgrade: set ``gpufleet_upgrade_delete_emptydir_data: true``."
        - "``upgrade`` refuses in its plan a Kubernetes node that cannot be drained, and a node of MicroK8s or k3s
          with no scheduler set. To upgrade: follow the message, or set ``gpufleet_upgrade_scheduler``."
        - "``upgrade`` evicts the permanent pods of operators, and waits only for jobs. To upgrade: give a pod that
          must not be evicted a disruption budget."
        - "A Kubernetes node whose GPUs do not become allocatable again stays cordoned, and has failed. To upgrade:
          make sure that the device plugin starts on a cordoned node."
        - "An upgrade after which a GPU setting does not come back is rolled back. Driver 590 has no application
          clocks. To upgrade: run ``nvidia-smi -rac`` first, or add ``lost_settings`` to ``gpufleet_upgrade_accept``."
        - "After a reboot that a run asked for, the facts show ``gpu_settings_lost`` until the settings are back. To
          upgrade: run ``provision`` after the reboot."
        - "A rollback is refused where something that came later needs the new driver. To upgrade: remove that first."
        - "``provision`` changes these hosts once: those with NVSwitches and apt, with needrestart, or with our CDI
          unit. More specifications count as ``cdi_spec_stale``. To upgrade: run ``provision``."
        - "``bundle`` refuses a foreign file at a name that it needs, and a ``gpufleet_bundle_tar`` that holds other
          things. To upgrade: move that file away."
        - "A conda channel with a query, and an address with an unescaped ``/`` or ``@`` in its login, are refused. To
          upgrade: write them as ``%2F`` and ``%40``."
        - "Root refuses a ``gpufleet_ca_path``, signing key or certificate that another user can change, and a
          toolkit's packages while a user can change their directories. To upgrade: follow the message."
      security_fixes:
        - "Another user's links, journals and records no longer steer root. In a tree that an account owns, root works
          as that account, and ``cuda_verify`` runs a user's Python or toolkit as that user."
        - "Credentials in a malformed ``src``, mirror, proxy or conda channel are no longer printed, logged or put on
          a command line. Change any conda token that earlier releases were given, as it is in the hosts' journals."
        - "A proxy's login no longer follows a redirect to a host in ``gpufleet_no_proxy``."
        - "A file that is rewritten keeps its links, owner, group, mode, ACL and label, on hosts and on the
          controller."
      major_changes:
        - Stock Rocky and Alma 8, 9 and 10 need no variable. ``provision`` finds or installs a Python on EL8, takes
          the headers of an earlier minor release from the vault, and knows EL10's key.
        - A failed check is recorded on the host, and is a problem of the facts until it passes.
        - The facts and ``verify`` find missing and damaged files of packages and prefixes, and ``provision`` repairs
          them. A damaged file of a prefix is set aside. One that you replaced stays, on removal too.
        - "``make test-gpu`` tries the collection on a machine with a real GPU."
        - "Power limits, compute modes, the MIG layout and the GPUs' other settings outlast every change of the
          driver."
        - "Removal and repair take a file only while it is what we put there, and bring back what we displaced. An
          edit that cannot stay in force is kept in a named copy."
        - "A rollback keeps the toolkits, parameters and edits that came after its upgrade."
      minor_changes:
        - "``gpufleet_mirror`` takes ``vault``."
        - Facts ``host.glibc``, ``toolkits[].managed`` and ``toolkits[].system_wide``.
        - Prefixes that this collection installed into are read with no search path, and repaired even where no
          variable names them. ``cuda_toolkit`` and ``cudnn_install`` have the state ``repaired`` for that.
        - PyTorch 2.16 and JAX 0.12 are known, so a requirement without a version moves to them.
        - The toolkit component ``full`` includes ``cuda_tileiras``.
        - "``gpufleet_upgrade_evict_kinds`` names more owners whose pods are evicted."
        - "Messages and task names use plainer words, so a script that matches their text may need a change."
        - "A step of ``nvidia_stack_info`` names a URL by ``src_index``."
      bugfixes:
        - Ubuntu's driver without ``-server`` can be upgraded, and a host can move to NVIDIA's packages and back.
        - A driver's runfile gets the C library's headers, in bundles too.
        - A takeover keeps the version of the runfile beside a newer library package.
        - A cuDNN with no build for the toolkit's CUDA is not taken to fit it.
        - "``next_boot_ok`` is false for a kernel that is half configured or lacks its initramfs, and no run reboots
          into one."
        - "``reboot_required`` is true while changed module parameters are not loaded."
        - The name of a process changes no fact, and every recovery action of a GPU is a problem.
        - Building a bundle again repairs its tar file.
        - TensorFlow 2.20 and 2.21 warn of their cuDNN on V100 and P100, and PyTorch 2.11 has cuDNN 9.19.
        - RHUI's CodeReady repositories are recognised.
        - "``deb-src`` entries no longer slow the plan."
        - "A write that was killed no longer leaves its draft for ever."
        - "Slurm's node sets count in ``SuspendExcNodes``, and someone else's drain keeps its reason."
        - "A CDI file with a site's own devices is no longer replaced. If it is stale, the facts say so."
        - "Check mode names a user's file that is in the way of a toolkit or cuDNN."
        - "Removal leaves a dependency that someone has since marked as wanted, with apt or ``dnf mark install``."
        - "Two ``src`` URLs that differ only in their query are each fetched."
        - "A prefix's files are synced before its record, so a power cut leaves the old release or the new one."
        - "needrestart no longer restarts Fabric Manager or NVIDIA's other daemons."
        - "A CDI specification is stale if a file or MIG instance is gone or a device number is wrong, and is
          generated with the settings of ``nvidia-cdi-refresh.env``."
        - "DCGM and its exporter start after the MIG instances are back, and NVIDIA's CDI refresh is stopped for a
          switch."
        - "kubectl works with a pod's service account, and a failed drain is no longer called a timeout."
        - "A damaged archive gets a cause and a fix, and a zip with a damaged directory no longer loses a file in
          silence."
        - "Two bundle builds into one directory wait for each other, and ``uninstall`` removes what an interrupted one
          left."
        - "``next_boot_ok`` is null where the boot loader's default cannot be read and some kernel has no module."
  0.4.0:
    release_date: "2026-12-30"
    changes:
      breaking_changes:
        - "A module that you call yourself reads the shared ``gpufleet_*`` settings, such as the mirror and the proxy,
          as the roles do. To upgrade: where a task must not use the inventory's value, give the option in the task."
        - "A number or a ``gpufleet_serial`` that cannot be read, such as ``gpufleet_reboot_timeout: 30m``, is refused
          before any change. To upgrade: follow the message."
        - "A variable of ours that refers to an undefined variable fails the host. Some were taken as not set. To
          upgrade: write ``{{ site_proxy | default('') }}``."
        - "An empty ``gpufleet_bundle_present`` means its default, ``true``, and ``gpufleet_facts_timeout: 0`` is
          refused. To upgrade: write ``false``, and leave the timeout out."
      minor_changes:
        - "A ``provision`` with nothing to change is faster, and has one task for each host. A first one prints at most
          70 lines."
        - "A host on which the collection has installed something keeps compiled code in ``/run/gpufleet-code.cache``.
          Only root can change it. A reboot and ``uninstall`` remove it."
        - "Only a near miss of one of our variables, and a name that the migration guide lists as replaced, is an error.
          Your own ``cudnn_docs_url`` or ``register: cudnn_result`` passes."
        - "Each step of ``nvidia_stack_info`` has all the options of its module. So a cuDNN step has ``cuda_home``, and
          no ``prefix``."
        - "Downloads and repository keys are tried again in the same way as packages."
        - "``make test-real`` has the tests with Debian's real driver, which were part of ``make test-slow``."
      bugfixes:
        - "With a ``when`` on ``import_playbook`` that is false for the first host, the table is still printed, and
          ``report`` and ``upgrade`` work on the other hosts."
        - "``--skip-tags always`` no longer makes a playbook ignore ``gpufleet_where``."
        - "Patched CUDA headers are recognised where the package database has no version of glibc."
      removed_features:
        - "The undocumented filters, the modules ``check_selection`` and ``print_lines``, and the options of
          ``fleet_report`` and ``fleet_rollout``. The filters ``resolve_stack``, ``gpu_groups`` and ``skip_reason``
          stay. To upgrade: import the playbook that used them."
        - "The warning about a byte-order mark in an INI inventory."
  0.5.0:
    release_date: "2026-12-30"
    changes:
      breaking_changes:
        - "A ``--limit`` that leaves none of ``gpufleet_hosts`` passes over our plays, and does not fail the run. To
          upgrade: a script that relied on that error must check its limit itself."
        - "``--tags untagged`` no longer selects ``provision`` and ``plan``, and your own tag with the name of one of
          their parts selects that part too. To upgrade: put a tag on ``import_playbook``, or rename yours."
        - "Over a local connection nothing tries to reboot. ``provision`` installs everything else and ends with status
          0 and ``needs a reboot``. To upgrade: read ``gpufleet_result.reboot_required``, not the exit status."
        - "``jax[cpu]``, ``jax[tpu]`` and torch from PyTorch's CPU index are not planned for. To upgrade: write ``jax``
          or ``jax[cuda12]``."
        - "Where toolkits have different cuDNN releases, the tables show each pair, as in ``11.8: 8.9.7, 12.8: 9.10.2``.
          To upgrade: let scripts read the report's JSON or CSV, which are unchanged."
        - "A list or ``true`` as ``gpufleet_report_dir`` is refused. To upgrade: give a path."
        - "Called directly, ``nvidia_gpu_facts`` and ``cuda_verify`` read ``gpufleet_facts_search_paths``, and
          ``nvidia_stack_info`` reads ``gpufleet_framework``. To upgrade: give the option in the task to keep the old
          result."
      major_changes:
        - "The tags ``nvidia_driver``, ``cuda_toolkit``, ``cudnn``, ``nvidia_container_toolkit`` and ``verify`` run or
          skip a part of ``provision`` and ``plan``."
        - "Every role, and ``provision``, sets ``gpufleet_result``."
        - "``nvidia_driver_activate: next_boot`` changes the driver under a running desktop."
        - "``gpufleet_framework`` takes whole requirements files. Lines that cannot all hold are each planned for."
      minor_changes:
        - "Each GPU in the facts has ``device_file``, ``local_cpus``, ``nvlink_peers`` and ``nearest_nics``."
        - "``gpufleet_verify_report_dir`` writes the results of ``verify`` as JSON and as JUnit XML."
        - "``plan`` prints the ``pip install`` command of each framework, and ``resolve_stack`` returns it as
          ``pip_install``."
        - "``examples/infra-repo`` is a small site repository, and the README has a recipe for one workstation."
        - "The report says in what a host is unlike its group, and a fix names ``provision`` where that does the work."
      bugfixes:
        - "``plan`` and ``--check`` of a removal no longer show a toolkit or cuDNN as gone that stays."
        - "A registered result, such as ``cuda_toolkit_stat``, is not taken for a misspelt setting."
        - "``torch>=2.17,<3`` is no longer planned as torch 3."
        - "Over a local connection, ``upgrade`` refuses a node that needs a reboot before it is drained."
  0.6.0:
    release_date: "2026-12-30"
    changes:
      breaking_changes:
        - "A sick GPU fails ``verify``, ``provision`` and ``upgrade``, and puts its host in ``gpu_unhealthy``: an uncured
          fatal Xid of this boot, ``gpu_reset_required``, ``gpu_memory_errors``, or an NVLink or a used InfiniBand port
          that is down. To upgrade: run ``health --become``, and ``repair`` the sick hosts."
        - "``gpu_inforom_corrupt``, ``gpu_imex_recovery_required`` and ``gpu_recovery_required`` have the severity
          ``info``. To upgrade: select such hosts by their groups ``gpu_problem_<code>``."
        - "A host with fewer GPUs than when it was last verified has the error ``gpu_missing``. To upgrade: after you
          remove a GPU, run ``verify --become -e gpufleet_expected_gpus=N`` once."
        - "A GPU with MIG on and no instance is an error. To upgrade: create instances or turn MIG off. Where they are
          created on demand, skip the checks that use the GPU."
        - "The facts name the first cause, and no longer list ``driver_not_loaded``, ``driver_unresponsive``,
          ``driver_mismatch``, ``gpu_unavailable`` or a problem of the fabric beside it. To upgrade: find broken hosts by
          the group ``gpu_unhealthy`` or the fact ``driver.state``."
        - "A stray or missing ``libnvidia-ml`` is ``nvml_mismatch`` or ``nvml_missing``, and asks for no reboot. To
          upgrade: add these codes to queries that use ``driver_mismatch`` or ``driver_unresponsive``."
        - "``cudnn_handle`` computes a convolution, and the new check ``toolkit_gpu`` runs the program that ``nvcc``
          built. So a cuDNN whose parts are of two releases fails. To upgrade: follow the check's fix, or add the check
          to ``gpufleet_verify_skip``."
        - "The facts follow ``gpufleet_platform``, as ``verify`` does, and show it in ``host.platform``. To upgrade: give
          ``platform: auto`` in the task to get the detected one."
        - "``make test-gpu`` puts idle GPUs under full load. To upgrade: drain the machine first."
      major_changes:
        - "The module ``nvidia_gpu_health`` and the playbook ``health`` find sick GPUs, and are safe beside jobs."
        - "The role ``nvidia_gpu_health`` installs that check as the command ``gpufleet-health``, for Slurm,
          node-problem-detector and Prometheus."
        - "The playbook ``repair`` drains a sick node, does the least that cures it, tests it and returns it."
        - "``level: full`` of ``cuda_verify``, or ``gpufleet_verify_level``, tests idle GPUs under load."
        - "The diagnosis walks from the PCI bus to the framework, and names the first link that is broken. Its fixes fit
          the host's system and the way in which its driver was installed."
      minor_changes:
        - "The facts have ``not_checked``, and each problem has ``gpus`` and ``cure``."
        - "``driver.next_boot_ok`` is false where a rule blocks the module, or where its GSP firmware is missing."
        - "Where a kernel has no module, the fix quotes the error of the failed DKMS build."
        - "A failed check of ``cuda_verify`` gives the cause that the diagnosis found."
        - "``provision`` names a rule that blocks the module, and creates a missing ``/dev/nvidia-uvm`` again."
        - "Environments named ``venv`` or ``.venv`` in ``/opt``, ``/usr/local`` and the login's home are searched for
          cuDNN."
        - "``scheduler_node`` has the option ``owner`` and the state ``present``, and returns ``in_service``."
        - "``upgrade`` and ``uninstall`` refuse a node that ``repair`` is working on. Some tasks of ``upgrade`` have new
          names."
      bugfixes:
        - "A failed ``cudnn_handle`` is cleared only by a pass on the GPUs on which it failed."
        - "``upgrade`` and ``provision`` save the MIG layout of the other GPUs when one has fallen off the bus."
        - "Two runs that lock one bundle or prefix at the same moment no longer fail with ``File exists``."
        - "The HPC SDK's ``nvcc`` launcher stands for the toolkit that it starts."
        - "A Kubernetes pod has ``platform: container``. A container that was given some of the GPUs, or a hypervisor
          with the vGPU manager, gets no false error."
      security_fixes:
        - "Where another user can change ``libcuda``, the checks of cuDNN run as that user."
  0.7.0:
    release_date: "2026-12-31"
    changes:
      breaking_changes:
        - "A newer default kernel that has the driver's module sets ``driver.reboot_required``, adds the warning
          ``reboot_pending``, and puts its host in ``gpu_reboot_required``. To upgrade: if a play of yours reboots on
          these, first move those hosts with ``gpufleet_upgrade_kernel: installed``."
        - "A GPU host whose Linux was refused now gets a toolkit and cuDNN from ``provision``, and on the new systems a
          driver. To upgrade: leave it out with ``gpufleet_hosts`` if you do not want that."
        - "With ``cuda_toolkit_modulefiles``, ``module load cuda`` loads the first toolkit, and not the highest version.
          To upgrade: list your default first, or set a default of your own, which wins."
        - "``report`` lists a host whose cached facts are from an earlier release as not checked for drift, and its CSV
          file has four more columns at the end. To upgrade: gather the facts again."
      major_changes:
        - "``gpufleet_upgrade_kernel`` moves the kernel in ``upgrade``, alone or with the driver. The new kernel boots
          once, and becomes the default only after the checks pass."
        - "The playbook ``lock`` writes the fleet's exact versions, and ``gpufleet_lockfile`` installs them."
        - "``gpufleet_same_stack`` gives a group one release of CUDA, cuDNN and each framework, and one driver release
          where its systems share one."
        - "``report`` shows drift from the inventory, the lockfile and the install record.
          ``gpufleet_report_fail_on_drift`` fails on it."
        - "The facts and ``report`` show the security bulletins that a host is open to. ``gpufleet_report_fail_on_cvss``
          fails on a score, and ``gpufleet_upgrade_security`` moves only the exposed drivers."
        - "The module and role ``nvidia_gpu_settings`` set MIG, the power limit, ECC, the compute mode and clocks, and
          bring them back at boot. ``upgrade`` changes a MIG layout with a drain and a way back."
        - "The role ``slurm_gres`` writes ``gres.conf`` from the hardware, and checks it against ``slurm.conf``."
        - "``cuda_libraries`` gives each toolkit NCCL, cuTENSOR, cuSPARSELt, NVSHMEM or TensorRT."
        - "The role ``nvidia_dcgm`` installs DCGM, and on request its exporter, which listens on loopback."
        - "``gpufleet_environments`` makes virtual environments with the planned PyTorch, TensorFlow or JAX."
        - "Amazon Linux 2023, Oracle Linux, CentOS Stream, Proxmox VE, and derivatives of Ubuntu and Debian such as Mint
          and Pop!_OS. Any other Linux with glibc 2.28 or later gets toolkits and cuDNN from archives."
        - "With ``gpufleet_windows: true``, Windows hosts get the facts, toolkits, cuDNN and checks. This is tested under
          Wine, and not on Windows."
      minor_changes:
        - "The facts have ``container_toolkit``, ``libraries``, ``dcgm``, ``record``, ``host.base_codename`` and each
          GPU's ``compute_mode``."
        - "``cuda_verify`` has the check ``library``, which is on by default."
        - "``gpufleet_mirror`` has the keys ``pypi`` and ``pytorch``."
        - "``upgrade`` warns if a node's next boot starts another kernel than the running one."
        - "``scheduler_node`` has the option ``gres``."
        - "``plan`` heads a host's changes with ``Changes`` where only add-ons have any."
        - "The built collection no longer holds ``docs``. Read the manual in the repository."
        - "The next run of the role ``nvidia_gpu_health`` rewrites its command once."
      bugfixes:
        - "A reboot ends, at the latest after twice ``gpufleet_reboot_timeout`` and a minute. A login that the shutdown
          cut off could hold the run for much longer."
        - "Before ansible-core 2.19, a lookup in a host's variable could see the variables of the play's first host."
        - "Kernels are ordered as their distributions do: ``553.el8_10`` is older than ``553.5.1.el8_10``."
        - "Proxmox VE gets its own header packages, and the guard against a kernel change knows its kernels."
        - "``linux-modules-nvidia-fs`` of Ubuntu's ``-nvidia`` kernels is no longer taken for a prebuilt driver."
