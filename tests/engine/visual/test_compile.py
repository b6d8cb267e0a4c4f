import pytest
import torch

from engine.visual import quantize
from tests.engine.visual import tiny
from tests.engine.visual.tiny import PER_TENSOR, ROWWISE, cosine, predict, quantized_layers


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def recorder(graphs):
    """A compiler backend that keeps each graph and runs it as it is."""
    return lambda graph, _inputs: graphs.append(graph) or graph


@pytest.mark.slow
def test_one_graph_serves_every_block_of_a_kind(family, device):
    model = quantize(tiny.transformer(family, device), ROWWISE)
    want, graphs = predict(model, family, device), []

    model.compile_repeated_blocks(fullgraph=True, dynamic=False, backend=recorder(graphs))

    for _ in range(2):
        assert cosine(predict(model, family, device), want) > 0.9999
    # FLUX.1's first single block gets its input with other strides than the rest do.
    assert len(graphs) == len(model._repeated_blocks) + (family == "flux1")


@pytest.mark.parametrize("config", [ROWWISE, PER_TENSOR], ids=["rowwise", "per_tensor"])
def test_flux1_is_one_graph_that_quantizes_shared_inputs_once(device, config):
    model = quantize(tiny.transformer("flux1", device), config, cuda_graph=True)
    graphs = []

    got = predict(torch.compile(model, fullgraph=True, backend=recorder(graphs)), "flux1", device)

    assert cosine(got, predict(model, "flux1", device)) > 0.9999
    (graph,) = graphs
    casts = [node for node in graph.graph.nodes if torch.float8_e4m3fn in node.args]
    # Each of two double blocks saves four, and each of two single blocks three.
    assert len(casts) == len(quantized_layers(model)) - 14


@pytest.mark.slow
def test_inductor_compiles_all_of_flux1(device):
    model = quantize(tiny.transformer("flux1", device), ROWWISE)

    got = predict(torch.compile(model, fullgraph=True), "flux1", device)

    assert cosine(got, predict(model, "flux1", device)) > 0.999
    tiny.assert_follows(got, predict(tiny.transformer("flux1", device), "flux1", device), "flux1")
