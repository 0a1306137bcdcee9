"""Facts about the machine and this process, as Linux reports them."""

from pathlib import Path


def proc_field(file: str, key: str) -> str:
    for line in Path("/proc", file).read_text().splitlines():
        name, _, value = line.partition(":")
        if name.strip() == key:
            return value.strip()
    raise LookupError(f"/proc/{file} has no '{key}'")


def describe_cpu() -> str:
    """The name, and the instructions that decide how fast and how exact int8 is."""
    flags = proc_field("cpuinfo", "flags").split()
    known = ("avx2", "avx_vnni", "avx512f", "avx512_vnni", "amx_int8")
    return f"{proc_field('cpuinfo', 'model name')} ({', '.join(f for f in known if f in flags)})"


def peak_memory_mb() -> float:
    """In MiB, as `requant bench` reports it."""
    return int(proc_field("self/status", "VmHWM").split()[0]) / 1024


def memory_mb() -> float:
    return int(proc_field("self/status", "VmRSS").split()[0]) / 1024
