collectors_sources += files(
  'amdgpu.c', 'amdgpu_metrics.c', 'gpu.c', 'gpu_source.c', 'kfd.c', 'nvidia_proc.c', 'nvml.c',
  'nvml_library.c', 'nvml_read.c',
)
