// What PowerShell cannot do itself, or not quickly. Windows PowerShell 5.1 compiles this as C# 5.
using System;
using System.Collections;
using System.Collections.Generic;
using System.ComponentModel;
using System.IO;
using System.Runtime.InteropServices;
using System.Security.Cryptography;
using System.Text;

namespace ansible_collections.gpufleet.nvidia.plugins.module_utils._WindowsNative
{
    // .NET does not check the CRC of a zip's member, so a damaged one would be unpacked in silence.
    public class CheckedCopy
    {
        public long Size;
        public uint Crc32;
        public string Sha256;

        // Stops once more than `limit` bytes have come.
        public CheckedCopy(Stream source, Stream target, long limit)
        {
            uint[] table = new uint[256];
            for (uint index = 0; index < 256; index++)
            {
                uint value = index;
                for (int bit = 0; bit < 8; bit++)
                    value = (value >> 1) ^ ((value & 1) * 0xEDB88320);
                table[index] = value;
            }
            uint crc = uint.MaxValue;
            byte[] buffer = new byte[1 << 16];
            using (SHA256 hash = SHA256.Create())
            {
                int count;
                while (Size <= limit && (count = source.Read(buffer, 0, buffer.Length)) > 0)
                {
                    for (int index = 0; index < count; index++)
                        crc = table[(byte)(crc ^ buffer[index])] ^ (crc >> 8);
                    hash.TransformBlock(buffer, 0, count, null, 0);
                    target.Write(buffer, 0, count);
                    Size += count;
                }
                hash.TransformFinalBlock(buffer, 0, 0);
                Sha256 = BitConverter.ToString(hash.Hash).Replace("-", "").ToLowerInvariant();
            }
            Crc32 = ~crc;
        }
    }

    public static class Native
    {
        const uint PresentInAllClasses = 0x2 | 0x4;
        const uint Description = 0x0, HardwareIds = 0x1, CompatibleIds = 0x2, Service = 0x4, Driver = 0x9;
        const uint BusNumber = 0x15, Address = 0x1C;

        [StructLayout(LayoutKind.Sequential)]
        struct Device
        {
            public int Size;
            public Guid Class;
            public uint Instance;
            public IntPtr Reserved;
        }

        [DllImport("setupapi.dll", CharSet = CharSet.Unicode, SetLastError = true)]
        static extern IntPtr SetupDiGetClassDevsW(IntPtr deviceClass, string enumerator, IntPtr window, uint flags);

        [DllImport("setupapi.dll")]
        static extern bool SetupDiEnumDeviceInfo(IntPtr devices, uint index, ref Device device);

        [DllImport("setupapi.dll")]
        static extern bool SetupDiGetDeviceRegistryPropertyW(
            IntPtr devices, ref Device device, uint property, out uint type, byte[] buffer, int size, out int used);

        [DllImport("setupapi.dll")]
        static extern bool SetupDiDestroyDeviceInfoList(IntPtr devices);

        [DllImport("user32.dll", CharSet = CharSet.Unicode)]
        static extern IntPtr SendMessageTimeoutW(
            IntPtr window, uint message, IntPtr unused, string area, uint flags, uint milliseconds, out IntPtr result);

        // Unlike WMI's video controllers, these include cards with no driver and cards in TCC mode.
        public static List<Hashtable> PciDevices()
        {
            IntPtr devices = SetupDiGetClassDevsW(IntPtr.Zero, "PCI", IntPtr.Zero, PresentInAllClasses);
            if (devices == new IntPtr(-1))
                throw new Win32Exception(Marshal.GetLastWin32Error());
            List<Hashtable> found = new List<Hashtable>();
            Device device = new Device();
            device.Size = Marshal.SizeOf(device);
            for (uint index = 0; SetupDiEnumDeviceInfo(devices, index, ref device); index++)
            {
                found.Add(new Hashtable {
                    { "ids", Property(devices, device, HardwareIds) + " " + Property(devices, device, CompatibleIds) },
                    { "description", Property(devices, device, Description) },
                    { "service", Property(devices, device, Service) },
                    { "driver_key", Property(devices, device, Driver) },
                    { "bus", Property(devices, device, BusNumber) },
                    { "address", Property(devices, device, Address) },
                });
            }
            SetupDiDestroyDeviceInfoList(devices);
            return found;
        }

        static object Property(IntPtr devices, Device device, uint property)
        {
            const uint RegistryNumber = 4;
            byte[] buffer = new byte[8192];
            uint type;
            int used;
            if (!SetupDiGetDeviceRegistryPropertyW(devices, ref device, property, out type, buffer, buffer.Length, out used))
                return null;
            if (type == RegistryNumber)
                return BitConverter.ToInt32(buffer, 0);
            return Encoding.Unicode.GetString(buffer, 0, used).Replace('\0', ' ').Trim();
        }

        public static void AnnounceEnvironment()
        {
            const uint SettingChange = 0x1A, AbortIfHung = 0x2;
            IntPtr everyWindow = new IntPtr(0xFFFF), result;
            SendMessageTimeoutW(everyWindow, SettingChange, IntPtr.Zero, "Environment", AbortIfHung, 2000, out result);
        }
    }
}
