"""Short logs in the forms that real drivers give to `nvidia-smi -q -x`. Serials, UUIDs and readings are invented."""

from .hosts import bus


def _log(head, *gpus):
    return (
        '<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device.dtd">\n'
        f"<nvidia_smi_log>\n\t{head}\n\t<attached_gpus>{len(gpus)}</attached_gpus>\n{''.join(gpus)}</nvidia_smi_log>\n"
    )


def uuid(index):
    return f"GPU-5a3b1e00-1111-2222-3333-44445555666{index}"


def _gpu(index, name, device, body):
    address = "0000" + bus(index).upper()
    return f"""\t<gpu id="{address}">
    <product_name>{name}</product_name><uuid>{uuid(index)}</uuid><minor_number>{index}</minor_number>
    {body.replace("<pci>", f"<pci><pci_device_id>{device}10DE</pci_device_id><pci_bus_id>{address}</pci_bus_id>")}
    </gpu>\n"""


def geforce_390():
    """Follows a GTX 1080 Ti on 390.87: no CUDA version, architecture or MIG yet, and N/A for what a GeForce lacks."""
    body = """<persistence_mode>Disabled</persistence_mode><serial>N/A</serial>
    <gpu_virtualization_mode><virtualization_mode>None</virtualization_mode></gpu_virtualization_mode>
    <pci><pci_gpu_link_info>
      <pcie_gen><max_link_gen>3</max_link_gen><current_link_gen>1</current_link_gen></pcie_gen>
      <link_widths><max_link_width>16x</max_link_width><current_link_width>4x</current_link_width></link_widths>
    </pci_gpu_link_info></pci>
    <fb_memory_usage><total>11177 MiB</total><used>2 MiB</used></fb_memory_usage>
    <ecc_mode><current_ecc>N/A</current_ecc></ecc_mode>
    <ecc_errors><volatile><double_bit><total>N/A</total></double_bit></volatile></ecc_errors>
    <retired_pages><pending_retirement>N/A</pending_retirement></retired_pages>
    <power_readings><power_draw>19.40 W</power_draw><power_limit>280.00 W</power_limit>
      <default_power_limit>280.00 W</default_power_limit></power_readings>
    <applications_clocks><graphics_clock>N/A</graphics_clock><mem_clock>N/A</mem_clock></applications_clocks>
    <processes>\n\t\t</processes>"""
    return _log("<driver_version>390.87</driver_version>", _gpu(0, "GeForce GTX 1080 Ti", "1B06", body))


def busy_v100s_460():
    """Follows V100S on 460.73.01: the old power and ECC tags, a job on each GPU, and accounting turned on."""
    body = """<mig_mode><current_mig>N/A</current_mig></mig_mode><mig_devices>\n\t\t\tNone\n\t\t</mig_devices>
    <accounting_mode>Enabled</accounting_mode><pci></pci>
    <fb_memory_usage><total>32510 MiB</total><used>30004 MiB</used></fb_memory_usage>
    <utilization><gpu_util>97 %</gpu_util><memory_util>41 %</memory_util></utilization>
    <ecc_errors><volatile><double_bit><texture_shm>N/A</texture_shm><total>0</total></double_bit></volatile></ecc_errors>
    <retired_pages><pending_blacklist>No</pending_blacklist><pending_retirement>No</pending_retirement></retired_pages>
    <power_readings><power_draw>221.35 W</power_draw><power_limit>250.00 W</power_limit>
      <default_power_limit>250.00 W</default_power_limit><enforced_power_limit>250.00 W</enforced_power_limit>
    </power_readings>
    <supported_clocks><supported_mem_clock><value>1107 MHz</value></supported_mem_clock></supported_clocks>
    <processes><process_info><gpu_instance_id>N/A</gpu_instance_id><pid>4100</pid><type>C</type>
      <process_name>python</process_name>
      <used_memory>30000 MiB</used_memory>
    </process_info></processes>
    <accounted_processes><accounted_process_info><pid>3900</pid><gpu_util>2 %</gpu_util></accounted_process_info>
    </accounted_processes>"""
    head = "<driver_version>460.73.01</driver_version><cuda_version>11.2</cuda_version>"
    return _log(head, *(_gpu(index, "Tesla V100S-PCIE-32GB", "1DF6", body) for index in range(2)))


def a100_mig_535():
    """Follows an A100 on 535.54.03: the new power tags, and the instances' memory before the GPU's own."""
    instance = """<mig_device><index>{}</index><gpu_instance_id>{}</gpu_instance_id>
      <compute_instance_id>0</compute_instance_id>
      <fb_memory_usage><total>19968 MiB</total><used>12 MiB</used></fb_memory_usage></mig_device>"""
    body = f"""<product_architecture>Ampere</product_architecture>
    <mig_mode><current_mig>Enabled</current_mig><pending_mig>Enabled</pending_mig></mig_mode>
    <mig_devices>{instance.format(0, 5)}{instance.format(1, 6)}</mig_devices>
    <gpu_reset_status><reset_required>No</reset_required></gpu_reset_status><pci></pci>
    <fb_memory_usage><total>81920 MiB</total><reserved>869 MiB</reserved><used>25 MiB</used></fb_memory_usage>
    <utilization><gpu_util>N/A</gpu_util><memory_util>N/A</memory_util></utilization>
    <remapped_rows>N/A</remapped_rows>
    <gpu_power_readings><power_draw>71.20 W</power_draw><current_power_limit>500.00 W</current_power_limit>
    </gpu_power_readings>
    <deferred_clocks><mem_clock>N/A</mem_clock></deferred_clocks>
    <fabric><state>N/A</state><status>N/A</status></fabric><processes /><accounted_processes />"""
    head = "<driver_version>535.54.03</driver_version><cuda_version>12.2</cuda_version>"
    return _log(head, _gpu(0, "NVIDIA A100-SXM4-80GB", "20B2", body))


def gb200_580():
    """Follows a GB200 on 580.173.02: two power draws, a recovery action, a fabric, and sentences in place of values."""
    clocks = "<graphics_clock>2062 MHz</graphics_clock><mem_clock>3996 MHz</mem_clock>"
    body = f"""<product_architecture>Blackwell</product_architecture>
    <display_mode>Requested functionality has been deprecated</display_mode>
    <persistence_mode>Enabled</persistence_mode><mig_mode><current_mig>Disabled</current_mig></mig_mode>
    <accounting_mode>Disabled</accounting_mode>
    <serial>1659900000042</serial><vbios_version>97.00.B9.00.69</vbios_version>
    <gpu_virtualization_mode><virtualization_mode>Pass-Through</virtualization_mode></gpu_virtualization_mode>
    <gpu_recovery_action>None</gpu_recovery_action>
    <pci><pci_gpu_link_info><pcie_gen><max_link_gen>5</max_link_gen><current_link_gen>4</current_link_gen>
      <max_device_link_gen>6</max_device_link_gen><max_host_link_gen>N/A</max_host_link_gen></pcie_gen>
      <link_widths><max_link_width>16x</max_link_width><current_link_width>16x</current_link_width></link_widths>
    </pci_gpu_link_info></pci>
    <fb_memory_usage><total>189471 MiB</total><reserved>742 MiB</reserved><used>3 MiB</used></fb_memory_usage>
    <compute_mode>Default</compute_mode>
    <utilization><gpu_util>6 %</gpu_util><memory_util>1 %</memory_util></utilization>
    <ecc_mode><current_ecc>Enabled</current_ecc></ecc_mode>
    <ecc_errors><volatile><dram_uncorrectable>0</dram_uncorrectable></volatile>
      <aggregate><sram_threshold_exceeded>No</sram_threshold_exceeded></aggregate></ecc_errors>
    <remapped_rows><remapped_row_pending>No</remapped_row_pending><remapped_row_failure>No</remapped_row_failure>
    </remapped_rows>
    <temperature><gpu_temp>31 C</gpu_temp><gpu_target_temperature>N/A</gpu_target_temperature></temperature>
    <gpu_power_readings><average_power_draw>158.25 W</average_power_draw>
      <instant_power_draw>171.50 W</instant_power_draw><current_power_limit>1200.00 W</current_power_limit>
      <requested_power_limit>1200.00 W</requested_power_limit><default_power_limit>1200.00 W</default_power_limit>
    </gpu_power_readings>
    <gpu_memory_power_readings><average_power_draw>28.75 W</average_power_draw></gpu_memory_power_readings>
    <power_smoothing>Insufficient Permissions</power_smoothing>
    <power_profiles><power_profile_requested_profiles>N/A</power_profile_requested_profiles></power_profiles>
    <applications_clocks>{clocks}</applications_clocks><default_applications_clocks>{clocks}</default_applications_clocks>
    <fabric><state>Completed</state><status>Success</status>
      <health><summary>Healthy</summary><route_unhealthy>False</route_unhealthy></health></fabric>"""
    head = "<driver_version>580.173.02</driver_version><cuda_version>13.0</cuda_version>"
    return _log(head, _gpu(0, "NVIDIA GB200", "2941", body))


def vgpu_580():
    """Follows the excerpt of a GRID A100D guest on 580.105.08, where only the tag's attribute has the bus id."""
    gpu = f"""<gpu id="00000000:1A:00.0"><uuid>{uuid(0)}</uuid><product_name>GRID A100D-80C</product_name>
    <gpu_virtualization_mode><virtualization_mode>VGPU</virtualization_mode><host_vgpu_mode>N/A</host_vgpu_mode>
    </gpu_virtualization_mode></gpu>"""
    return _log("<driver_version>580.105.08</driver_version>", gpu)


def sick_gb200_580():
    """Follows the real nvidia-smi on NVIDIA's mock library: one GPU with failed memory, and one that is lost."""
    failed = """<pci></pci><ecc_errors><volatile><sram_uncorrectable_parity>N/A</sram_uncorrectable_parity>
      <dram_uncorrectable>3</dram_uncorrectable></volatile></ecc_errors>
    <remapped_rows><remapped_row_failure>Yes</remapped_row_failure></remapped_rows>"""
    lost = """<pci></pci><fb_memory_usage><total>GPU is lost</total></fb_memory_usage>
    <remapped_rows>GPU is lost</remapped_rows><fabric><state>GPU is lost</state></fabric>"""
    gpus = (_gpu(index, "NVIDIA GB200", "2941", body) for index, body in enumerate((failed, lost)))
    return _log("<driver_version>580.65.06</driver_version>", *gpus)
