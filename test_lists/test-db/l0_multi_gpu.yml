version: 0.0.1
l0_multi_gpu:
- condition:
    ranges: {system_gpu_count: {gte: 2}}
  tests:
  - engine/runtime/test_tensor_parallel.py -k two_gpus
