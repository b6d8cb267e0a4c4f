version: 0.0.1
l0_visual:
- condition:
    ranges:
      system_gpu_count: {lte: 0}
    terms: {stage: pre_merge}
  tests:
  - engine/visual/test_config.py
  - engine/visual/test_rowwise_linear.py -m "not gpu"
  - engine/visual/test_quantize.py -m "not gpu"
  - engine/visual/test_cuda_graph.py -m "not gpu"
  - engine/visual/test_loading.py -m "not gpu and not slow"
  - engine/visual/test_pipelines.py -m "not gpu"
- condition:
    ranges:
      system_gpu_count: {gte: 1}
    terms: {stage: pre_merge}
  tests:
  - engine/kernels/test_rowwise.py -m gpu
  - engine/visual/test_rowwise_linear.py -m gpu
  - engine/visual/test_quantize.py -m gpu
  - engine/visual/test_cuda_graph.py -m gpu
  - engine/visual/test_loading.py -m gpu
  - engine/visual/test_pipelines.py -m gpu
  - engine/visual/test_compile.py -m gpu
  - engine/visual/test_cli.py -m gpu
# These need Triton, a C++ compiler and PyAV, as the `dev` install has them.
- condition:
    ranges:
      system_gpu_count: {lte: 0}
    terms: {stage: post_merge}
  tests:
  - engine/kernels/test_rowwise.py -m "not gpu"
  - engine/visual/test_compile.py -m "not gpu"
  - engine/visual/test_cli.py -m "not gpu"
  - engine/visual/test_loading.py -m slow
