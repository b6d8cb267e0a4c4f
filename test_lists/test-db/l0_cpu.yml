version: 0.0.1
l0_cpu:
# What `make run` runs: no Triton, no download, and nothing that skips.
- condition:
    terms: {stage: pre_merge, backend: pytorch}
  tests:
  - engine/test_nemotron_fp8.py -m "not gpu"
  - engine/test_nemotron.py -m "not gpu and not interpreter"
  - engine/test_llama.py -m "not gpu and not slow"
  - engine/test_gpt_oss.py -m "not gpu and not interpreter"
  - engine/test_checkpoints.py
  - engine/test_convert.py -m "not slow"
  - engine/test_plan.py
  - engine/test_generation.py -m "not gpu"
  - engine/test_cli.py
  - engine/test_parallel.py -m "not gpu"
- condition:
    terms: {stage: post_merge, backend: pytorch}
  tests:
  - engine/test_trained.py
  - engine/test_llama.py -m slow
  - engine/test_convert.py -m slow
- condition:
    terms: {stage: post_merge, backend: triton}
  tests:
  - engine/kernels/test_compile.py
  - engine/kernels/test_attention.py -m interpreter
  - engine/kernels/test_elementwise.py -m interpreter
  - engine/kernels/test_fp4_product.py -m interpreter
  - engine/kernels/test_skinny_product.py -m interpreter
  - engine/test_nemotron.py -m interpreter
  - engine/test_gpt_oss.py -m interpreter
