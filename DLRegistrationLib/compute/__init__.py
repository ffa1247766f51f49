"""Image arithmetic in torch: one code path for the CPU and CUDA."""
