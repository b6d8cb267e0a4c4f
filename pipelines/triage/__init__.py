"""Why a test failed. Nothing here does I/O."""
