version: 0.0.1
l0_h100:
# Kept to half a minute, as the quickest proof on a GPU. The other suites are in l0_gpu.
- condition:
    terms: {stage: pre_merge, backend: pytorch}
  tests:
  - engine/models/test_nemotron_fp8.py -m gpu
