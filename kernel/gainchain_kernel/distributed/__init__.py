"""The device, the process group and FSDP."""
