from tests.pipelines.worker.conftest import bench, gpus

__all__ = ["bench", "gpus"]
