"""Settings of the machine, one file each."""
