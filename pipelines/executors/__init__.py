"""Executors run jobs: as local processes, as Jenkins builds or on Slurm."""
