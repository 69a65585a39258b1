#!powershell
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

#AnsibleRequires -CSharpUtil Ansible.Basic
#AnsibleRequires -PowerShell ..module_utils._WindowsCommon

$spec = @{
    options = @{
        runs = @{ type = 'list'; elements = 'dict'; required = $true }
        timeout = @{ type = 'float'; required = $true }
    }
    supports_check_mode = $true
}
$module = [Ansible.Basic.AnsibleModule]::Create($args, $spec)

# It runs in a child, since a broken driver or library can crash or hang its caller. Each line of its output is a result.
$probe = @'
using System;
using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Text;

public static class Probe
{
    const string Library = "LIBRARY";
    const int Size = 32 << 20, Rounds = 4;

    [DllImport(Library)] static extern UIntPtr cudnnGetVersion();
    [DllImport(Library)] static extern int cuInit(uint flags);
    [DllImport(Library)] static extern int cuDeviceGetCount(out int count);
    [DllImport(Library)] static extern int cuDeviceGet(out int device, int index);
    [DllImport(Library)] static extern int cuDeviceGetName(StringBuilder name, int length, int device);
    [DllImport(Library)] static extern int cuDevicePrimaryCtxRetain(out IntPtr context, int device);
    [DllImport(Library)] static extern int cuCtxSetCurrent(IntPtr context);
    [DllImport(Library)] static extern int cuMemAlloc_v2(out ulong address, UIntPtr size);
    [DllImport(Library)] static extern int cuMemHostAlloc(out IntPtr memory, UIntPtr size, uint flags);
    [DllImport(Library)] static extern int cuMemcpyHtoD_v2(ulong target, IntPtr source, UIntPtr size);
    [DllImport(Library)] static extern int cuMemcpyDtoH_v2(IntPtr target, ulong source, UIntPtr size);

    static void Need(string call, int error)
    {
        if (error != 0)
            throw new ApplicationException(call + " returned " + error);
    }

    public static void Run(string question)
    {
        try
        {
            if (question == "cudnn")
            {
                Console.WriteLine("version " + cudnnGetVersion());
                return;
            }
            int count;
            Need("cuInit", cuInit(0));
            Need("cuDeviceGetCount", cuDeviceGetCount(out count));
            int[] devices = new int[count];
            for (int index = 0; index < count; index++)
            {
                StringBuilder name = new StringBuilder(256);
                Need("cuDeviceGet", cuDeviceGet(out devices[index], index));
                Need("cuDeviceGetName", cuDeviceGetName(name, name.Capacity, devices[index]));
                Console.WriteLine("gpu " + index + " " + name);
            }
            Console.WriteLine("count " + count);
            for (int index = 0; question == "copies" && index < count; index++)
            {
                try { Console.WriteLine("copied " + index + " " + Copy(devices[index])); }
                catch (ApplicationException error) { Console.WriteLine("not_copied " + index + " " + error.Message); }
            }
        }
        catch (Exception error)
        {
            Console.WriteLine("error " + error.Message.Replace('\n', ' '));
        }
    }

    // Bytes in a second, to the GPU and back.
    static string Copy(int device)
    {
        IntPtr context, memory;
        ulong address;
        UIntPtr size = new UIntPtr(Size);
        Need("cuDevicePrimaryCtxRetain", cuDevicePrimaryCtxRetain(out context, device));
        Need("cuCtxSetCurrent", cuCtxSetCurrent(context));
        Need("cuMemAlloc", cuMemAlloc_v2(out address, size));
        Need("cuMemHostAlloc", cuMemHostAlloc(out memory, size, 0));
        byte[] sent = new byte[Size], received = new byte[Size];
        new Random(1).NextBytes(sent);
        Marshal.Copy(sent, 0, memory, Size);
        long there = Rate("cuMemcpyHtoD", () => cuMemcpyHtoD_v2(address, memory, size));
        Marshal.Copy(received, 0, memory, Size);
        long back = Rate("cuMemcpyDtoH", () => cuMemcpyDtoH_v2(memory, address, size));
        Marshal.Copy(memory, received, 0, Size);
        for (int index = 0; index < Size; index++)
        {
            if (sent[index] != received[index])
                throw new ApplicationException("The data came back changed");
        }
        return there + " " + back;
    }

    static long Rate(string call, Func<int> copy)
    {
        double fastest = double.MaxValue;
        for (int round = 0; round < Rounds; round++)
        {
            Stopwatch clock = Stopwatch.StartNew();
            Need(call, copy());
            fastest = Math.Min(fastest, clock.Elapsed.TotalSeconds);
        }
        return (long)(Size / fastest);
    }
}
'@

$module.Result.results = @($module.Params.runs | ForEach-Object {
        if (-not $_.question) { return Invoke-Program $_.path $_.arguments $module.Params.timeout '' $_.folders }
        $library = -join ($_.path.ToCharArray() | ForEach-Object { '\u{0:x4}' -f [int]$_ })
        $command = "Add-Type -TypeDefinition `$env:GPUFLEET_INPUT; [Probe]::Run('$($_.question -replace '\W')')"
        $shell = 'powershell.exe', 'pwsh.exe', 'pwsh' | ForEach-Object { Join-Name $PSHOME $_ } | Where-Object { [IO.File]::Exists($_) }
        $arguments = "-NoProfile -NonInteractive -Command `"$command`""
        Invoke-Program @($shell)[0] $arguments $module.Params.timeout $probe.Replace('LIBRARY', $library) $_.folders
    })
$module.ExitJson()
