version: 0.0.1
l0_gpu:
- condition:
    terms: {stage: pre_merge, backend: pytorch}
  tests:
  - engine/models/test_nemotron.py -m gpu
  - engine/models/test_llama.py -m gpu
  - engine/models/test_mistral.py -m gpu
  - engine/models/test_qwen2.py -m gpu
  - engine/models/test_qwen3.py -m gpu
  - engine/models/test_gpt_oss.py -m gpu
  - engine/runtime/test_generation.py -m gpu
  - engine/runtime/test_scheduler.py -m gpu
  - engine/runtime/test_sampler.py -m gpu
  - engine/server/test_api.py -m gpu
# On every GPU with FP8 but the H100, which has this entry in l0_h100.
- condition:
    terms: {stage: pre_merge, backend: pytorch}
    wildcards: {sm: ["89", "1??"]}
  tests:
  - engine/models/test_nemotron_fp8.py -m gpu
- condition:
    terms: {stage: pre_merge, backend: triton}
  tests:
  - engine/kernels/test_attention.py -m gpu -k "not full_size"
  - engine/kernels/test_elementwise.py -m gpu
  - engine/kernels/test_fp4_matmul.py -m gpu -k "not full_size"
  - engine/kernels/test_grouped_matmul.py -m gpu -k "not full_size"
  - engine/kernels/test_skinny_matmul.py -m gpu -k "not full_size"
- condition:
    terms: {stage: post_merge, backend: triton}
  tests:
  - engine/kernels/test_attention.py -k full_size
  - engine/kernels/test_fp4_matmul.py -k full_size
  - engine/kernels/test_grouped_matmul.py -k full_size
  - engine/kernels/test_skinny_matmul.py -k full_size
- condition:
    terms: {stage: post_merge, backend: pytorch}
  tests:
  - engine/models/test_published.py::test_two_layers_at_the_published_shape
  - engine/runtime/test_tensor_parallel.py -k one_gpu
  - engine/models/test_published.py::test_the_real_checkpoint[nemotron-mini-4b] ISOLATION
  - engine/models/test_published.py::test_the_real_checkpoint[llama] ISOLATION
  - engine/models/test_published.py::test_the_real_checkpoint[gpt-oss-20b] ISOLATION
# The GPUs with room for 66 GB of weights.
- condition:
    terms: {stage: post_merge, backend: pytorch}
    ranges: {sm: {gte: 90}}
  tests:
  - engine/models/test_published.py::test_the_real_checkpoint[gpt-oss-120b] ISOLATION
