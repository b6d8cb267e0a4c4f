version: 0.0.1
l0_cpu:
- condition:
    terms: {stage: pre_merge, backend: pytorch}
  tests:
  - engine/test_nemotron_fp8.py -m "not gpu"
