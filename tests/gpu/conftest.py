import pytest
import torch

from devsim.backends.gpu import processor, store


@pytest.fixture
def stand_in(monkeypatch):
    """Make the device "cuda" run the GPU's code on the CPU, with a buffer that soon fills."""
    gpu = processor.Gpu("cpu")
    monkeypatch.setattr(processor, "find", lambda: gpu)
    monkeypatch.setattr(store, "MOST_ROWS", 4)
    return gpu


@pytest.fixture
def real_gpu():
    if not torch.cuda.is_available():
        pytest.skip("There is no GPU")
    return processor.find()


@pytest.fixture(params=["stand_in", "real_gpu"])
def gpu(request):
    return request.getfixturevalue(request.param)
