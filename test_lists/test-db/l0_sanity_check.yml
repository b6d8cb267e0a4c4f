version: 0.0.1
l0_sanity_check:
- condition:
    terms: {stage: pre_merge}
  tests:
  - engine/test_package.py
