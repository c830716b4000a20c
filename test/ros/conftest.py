import pytest
from ros_graph import Graph


@pytest.fixture
def graph(tmp_path):
    graph = Graph(tmp_path)
    yield graph
    graph.close()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    """One node with the demo bundle, for the tests that leave it as they found it."""
    graph = Graph(tmp_path_factory.mktemp("node"))
    try:
        graph.start("purse_node", bundle="demo", simulated="true", history=5, max_age=60.0)
        graph.connect_camera()
        yield graph
    finally:
        graph.close()
