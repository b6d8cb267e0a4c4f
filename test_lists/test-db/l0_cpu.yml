version: 0.0.1
l0_cpu:
# What `make run` runs: no Triton, no download, and nothing that skips.
- condition:
    terms: {stage: pre_merge, backend: pytorch}
  tests:
  - engine/models/test_nemotron_fp8.py -m "not gpu"
  - engine/models/test_nemotron.py -m "not gpu and not interpreter"
  - engine/models/test_llama.py -m "not gpu"
  - engine/models/test_mistral.py -m "not gpu"
  - engine/models/test_qwen2.py -m "not gpu"
  - engine/models/test_qwen3.py -m "not gpu"
  - engine/models/test_gpt_oss.py -m "not gpu and not interpreter"
  - engine/checkpoints/test_reading.py
  - engine/checkpoints/test_config_spellings.py
  - engine/checkpoints/test_quant_configs.py
  - engine/checkpoints/test_convert.py -m "not slow"
  - engine/runtime/test_kernel_plan.py
  - engine/runtime/test_generation.py -m "not gpu"
  - engine/runtime/test_tokenizer.py
  - engine/runtime/test_replies.py
  - engine/runtime/test_scheduler.py -m "not gpu"
  - engine/runtime/test_sampler.py -m "not gpu"
  - engine/test_cli.py
  - engine/server/test_api.py -m "not gpu"
  - engine/test_atomic_write.py
  - engine/runtime/test_tensor_parallel.py -m "not gpu"
- condition:
    terms: {stage: post_merge, backend: pytorch}
  tests:
  - engine/models/test_trained.py
  - engine/server/test_trained.py
  - engine/checkpoints/test_convert.py -m slow
- condition:
    terms: {stage: post_merge, backend: triton}
  tests:
  - engine/kernels/test_compile.py
  - engine/kernels/test_attention.py -m interpreter
  - engine/kernels/test_elementwise.py -m interpreter
  - engine/kernels/test_fp4_matmul.py -m interpreter
  - engine/kernels/test_grouped_matmul.py -m interpreter
  - engine/kernels/test_skinny_matmul.py -m interpreter
  - engine/models/test_nemotron.py -m interpreter
  - engine/models/test_gpt_oss.py -m interpreter
