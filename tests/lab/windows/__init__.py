"""A Windows host without Windows: Wine, or PowerShell on Linux."""
