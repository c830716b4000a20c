import os

from purse_ros.ros.processes import private_graph


def test_a_private_graphs_namespace_has_the_given_name(monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    assert private_graph("demo")[-1] == f"__ns:=/purse_demo_{os.getpid()}"
