"""Which accelerators this machine may have, found without the slow import of torch."""

import ctypes
import platform
import re
import sys

from napari_ultra.errors import UltraError

PRECISIONS = ("auto", "fp32")


def check_settings(device: str, precision: str) -> None:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise UltraError(f"{device!r} is not a device. Use auto, cpu, cuda, cuda:N or mps.")
    if precision not in PRECISIONS:
        raise UltraError(f"{precision!r} is not a precision. Use auto or fp32.")


def cuda_device_count() -> int:
    """How many GPUs NVIDIA's driver offers to this process."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int()
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value


def likely_accelerator() -> str | None:
    """The device that torch may be able to use, or None if there is plainly no GPU."""
    if sys.platform == "darwin":
        return "mps" if platform.machine() == "arm64" else None
    return "cuda" if cuda_device_count() else None
