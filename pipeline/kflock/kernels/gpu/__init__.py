"""The kernels for NVIDIA GPUs, in Triton. Only `kernels.devices` imports them, since they need the `gpu` extra."""
