"""The engines: one definition of the networks, run in each precision and on each device."""

import multiprocessing
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import onnx
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from purse_ros.benchmark.scenes import grid_frames
from purse_ros.bundle import DETECT, MATCH, READ, int8_file
from purse_ros.estimator import Estimator
from purse_ros.geometry import angle_between
from purse_ros.networks.crops import Pyramid, warp_of_box
from purse_ros.networks.engines import engine as engines
from purse_ros.networks.engines.cuda_graphs import Replayed
from purse_ros.networks.engines.device_pyramid import DevicePyramid
from purse_ros.networks.engines.torch_engine import TorchEngine, full_float32
from purse_ros.networks.graphs import load_graphs
from purse_ros.perception.observation import Observation
from purse_ros.perception.pipeline import Pipeline
from purse_ros.settings import NetworkSettings
from purse_ros.support.threads import right_of_way

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
DEVICES = ["cpu", pytest.param("cuda:0", marks=needs_cuda)]


@pytest.fixture(scope="module")
def exact():
    return Estimator.load("demo", device="cpu", precision="float32")


def gaps(first, second, frames):
    """Between two estimators' sets: the poses' angle and distance over the bounds, and the bounds' ratios."""
    pairs = [[each(frame.rgb, frame.camera) for each in (first, second)] for frame in frames]
    assert np.mean([len(one) == len(other) for one, other in pairs]) >= 0.9
    return np.array(
        [
            (
                angle_between(a.rotation, b.rotation) / a.bounds.rotation,
                np.linalg.norm(a.translation - b.translation) / a.bounds.translation,
                b.bounds.rotation / a.bounds.rotation,
                b.bounds.translation / a.bounds.translation,
            )
            for one, other in pairs
            for a, b in zip(one[:1], other[:1], strict=False)
        ]
    )


def radii(pipeline, frames):
    found = [seen for frame in frames for seen in pipeline(Observation(frame.rgb, frame.camera))]
    return [seen.unit_sets["pose"].cut.distance for seen in found]


@pytest.mark.slow
def test_the_cpu_runs_in_int8_without_pytorch():
    code = (
        "import sys; from purse_ros.estimator import Estimator; import purse_ros.monitor;"
        "e = Estimator.load('demo', device='cpu'); e.warm_up(); print(e.pipeline.precision, 'torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["int8", "False"]


@pytest.mark.parametrize("module", ["networks.engines.int8_engine", "training.quantization"])
@pytest.mark.slow
def test_onnx_runtime_keeps_no_telemetry(module, tmp_path):
    """With it on, the import alone stores a device's id and a queue of events."""
    unset = ("ORT_DISABLE_TELEMETRY", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    code = f"import os, purse_ros.{module}; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    output = subprocess.check_output([sys.executable, "-c", code], env=environment | {"HOME": str(tmp_path)})
    assert (output.strip(), list(tmp_path.rglob(".onnxruntime"))) == (b"1", [])


@pytest.mark.slow
def test_nothing_is_compiled_or_loaded_after_warming_up(easy_frame, tmp_path):
    np.save(tmp_path / "rgb.npy", easy_frame.rgb)
    code = f"""
import gc, numba, numpy
from purse_ros.estimator import Camera, Estimator
estimator = Estimator.load("demo", device="cpu")
estimator.warm_up()
kernel = numba.core.registry.CPUDispatcher
count = lambda: sum(len(each.signatures) for each in gc.get_objects() if type(each) is kernel)
before, rgb = count(), numpy.load({str(tmp_path / "rgb.npy")!r})
print(len(estimator(rgb, Camera(**estimator.calibration.cameras[0]))), before > 10, count() - before)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["1", "True", "0"]


@pytest.mark.slow
def test_int8_gives_nearly_the_poses_and_sizes_of_float32(exact, estimator, frames):
    turn, shift, *sizes = np.median(gaps(exact, estimator, frames), axis=0)
    assert max(turn, shift) < 0.15
    np.testing.assert_allclose(sizes, 1, atol=0.15)


def test_no_int8_kernel_can_saturate_a_sixteen_bit_sum(estimator):
    for graph in (DETECT, READ, MATCH):
        tensors = onnx.load_from_string(estimator.bundle.networks[int8_file(graph)]).graph.initializer
        kernels = [onnx.numpy_helper.to_array(each) for each in tensors if each.data_type == each.INT8]
        assert len(kernels) > 20
        assert 2 * 255 * max(np.abs(each.astype(int)).max() for each in kernels) < 2**15


@needs_cuda
def test_cuda_gives_the_sets_that_the_cpu_gives(exact, frames):
    on_cuda = Estimator.load("demo", device="cuda", precision="float32")
    on_cuda.warm_up()
    found = gaps(exact, on_cuda, frames)
    assert np.median(found[:, :2], axis=0).max() < 0.02
    assert np.quantile(found[:, :2], 0.9) < 0.2
    np.testing.assert_allclose(np.median(found[:, 2:], axis=0), 1, atol=0.02)


@needs_cuda
@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_replaying_cuda_graphs_changes_no_result(estimator, precision):
    frames = [next(grid_frames(estimator.bundle.objects, count, 640, 480)) for count in (1, 5, 40, 3)]
    replayed, eager = (Pipeline(estimator.bundle, "cuda", precision) for _ in range(2))
    eager.engine.replays = False
    assert np.median(radii(replayed, frames)) == pytest.approx(np.median(radii(eager, frames)), rel=0.02)


@pytest.mark.parametrize("device", DEVICES)
def test_half_precision_reads_and_matches_as_float32_does(estimator, easy_frame, device):
    networks, calls = estimator.bundle.networks, []
    pipeline, single = (
        Pipeline(estimator.bundle, device, "float32"),
        TorchEngine(networks, device, "float32"),
    )
    pipeline.engine.run = lambda *call, **options: calls.append(call) or single.run(*call, **options)
    list(pipeline(Observation(easy_frame.rgb, easy_frame.camera)))
    half = TorchEngine(networks, device, "float16")
    assert {call[0] for call in calls} == {DETECT, READ, MATCH}
    for call in {call[0]: call for call in calls}.values():
        (wanted,), (found,) = single.run(*call), half.run(*call)
        assert found.dtype == np.float32
        assert np.isclose(found, wanted, rtol=0.05, atol=0.05).mean() > 0.99


class HostTraffic(TorchDispatchMode):
    """Notes each operation that a CUDA graph cannot capture: a tensor made of host data, or a value read back."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if any(word in str(function) for word in ("lift_fresh", "_local_scalar_dense", "nonzero")):
            self.found.append(function)
        return function(*args, **(kwargs or {}))


@pytest.mark.slow
def test_every_pass_can_be_captured_in_a_graph(estimator):
    """On the meta device, any tensor that is left on the CPU is an error too."""
    crops = torch.zeros(2, 112, 112, 3, dtype=torch.uint8, device="meta")
    others = {
        DETECT: (),
        READ: (crops.new_zeros(2).long(),),
        MATCH: (crops.new_zeros(2, 112, 112, 8).float(),),
    }
    for name, module in load_graphs(estimator.bundle.networks).items():
        module.to("meta", torch.float16)
        with HostTraffic() as traffic:
            assert len(module(crops, *others[name])[0]) == 2
        assert traffic.found == []
    with HostTraffic() as traffic:
        torch.tensor([1.0]).item()
    assert len(traffic.found) == 2


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("size", [(640, 480), (1920, 1080), (1917, 1081)])
def test_a_frame_on_the_device_is_shrunk_and_cropped_as_opencv_does(easy_frame, size, device):
    rgb, matrix = cv2.resize(easy_frame.rgb, size), np.array([[900.0, 0, 300], [0, 880, 250], [0, 0, 1]])
    boxes = [(400, 300, 500), (320, 240, 40), (10, 470, 200), (500, 100, 60), (300, 200, 900)]
    views = [warp_of_box(np.array(box, float), matrix, NetworkSettings()) for box in boxes]
    sizes = [(369, 208), (123, 69)]
    wanted, found = (
        [*frame.shrunk(sizes), *frame.crops(views, 112)]
        for frame in (Pyramid(rgb), DevicePyramid(rgb, device))
    )
    for array, tensor in zip(wanted, found, strict=True):
        errors = np.abs(tensor.cpu().numpy().astype(int) - array)
        assert errors.mean() < 0.3
        assert np.quantile(errors, 0.999) <= 2


@pytest.mark.slow
def test_threads_and_concurrent_callers_change_no_result(estimator, frames):
    frames = [*frames[:6], next(grid_frames(estimator.bundle.objects, 6, 640, 480))]
    alone = Pipeline(estimator.bundle, "cpu", threads=1)
    shared = Pipeline(estimator.bundle, "cpu", threads=3)
    with ThreadPoolExecutor(3) as callers:
        assert list(callers.map(lambda _: radii(shared, frames), range(3))) == [radii(alone, frames)] * 3


def test_a_query_that_never_gives_up_its_right_of_way_cannot_stop_frames(estimator, easy_frame):
    with right_of_way():
        assert len(estimator(easy_frame.rgb, easy_frame.camera)) == 1


@pytest.mark.slow
def test_rounding_in_float32_does_not_change_a_set(estimator, frames):
    threads = torch.get_num_threads()
    found = [radii(Pipeline(estimator.bundle, "cpu", "float32", count), frames[:12]) for count in (1, 3)]
    torch.set_num_threads(threads)
    assert np.isclose(*found, rtol=1e-5, atol=0).mean() > 0.8


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_its_parents_estimator(estimator, easy_frame):
    def child():
        sys.exit(len(estimator(easy_frame.rgb, easy_frame.camera)) + 10)

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 11


@pytest.mark.parametrize(
    ("default", "device", "offered"),
    [
        ("cpu", "auto", ["int8", "float32"]),
        ("cuda:0", "auto", ["float16", "float32", "int8"]),
        ("cuda:0", "cuda", ["float16", "float32"]),
        ("cuda:0", "cpu", ["int8", "float32"]),
    ],
)
def test_the_fastest_precision_comes_first(monkeypatch, default, device, offered):
    monkeypatch.setattr(engines, "_default_device", lambda: default)
    assert engines.precisions(device) == offered


@pytest.mark.skipif(torch.cuda.is_available(), reason="the CUDA device may work")
def test_a_card_that_is_listed_but_cannot_run_leaves_the_cpu(monkeypatch, caplog, request):
    monkeypatch.setattr(engines, "_cuda_devices", lambda: 1)
    engines._default_device.cache_clear()
    request.addfinalizer(engines._default_device.cache_clear)
    pipeline = Estimator.load("demo").pipeline
    assert (pipeline.engine.device, pipeline.precision) == ("cpu", "int8")
    assert caplog.text.count("Running on the CPU instead") == 1
    with pytest.raises(ValueError, match="cannot run on cuda:0"):
        Estimator.load("demo", device="cuda")


def test_a_failed_capture_changes_no_result(exact, easy_frame, caplog):
    pipeline = Pipeline(exact.bundle, "cpu", "float32")
    pipeline.engine.replays = True  # A CPU's modules cannot be captured.
    assert radii(pipeline, [easy_frame]) == radii(exact.pipeline, [easy_frame])
    assert caplog.text.count("CUDA graphs failed") == 1


def test_graphs_are_freed_without_a_garbage_collection():
    reference = weakref.ref(Replayed(torch.nn.Identity()))
    assert reference() is None


@pytest.mark.parametrize(
    "setting",
    [
        "torch.backends.fp32_precision = 'tf32'",
        "torch.set_float32_matmul_precision('high')",
        "torch.set_float32_matmul_precision('medium')",
    ],
)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_programs_own_rounding_is_set_aside_and_put_back(setting, exact, easy_frame):
    """In a child, since PyTorch cannot reset these settings."""

    def child():
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork.
        wanted = radii(exact.pipeline, [easy_frame])
        exec(setting)
        assert radii(exact.pipeline, [easy_frame]) == wanted
        operations = torch.backends.cudnn.conv, torch.backends.cuda.matmul
        with full_float32("cuda:0"):
            assert [each.fp32_precision for each in operations] == ["ieee"] * 2
        assert [each.fp32_precision for each in operations] == ["tf32"] * 2

    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(60)
    assert process.exitcode == 0


def test_a_bundle_runs_only_in_a_calibrated_precision(bundle_copy):
    (bundle_copy / "calibration.int8.json").rename(bundle_copy / "calibration.float16.json")
    assert Estimator.load(bundle_copy, device="cpu").pipeline.precision == "float32"
    with pytest.raises(ValueError, match="but not in int8"):
        Estimator.load(bundle_copy, precision="int8")
    (bundle_copy / "calibration.float16.json").replace(bundle_copy / "calibration.float32.json")
    with pytest.raises(ValueError, match="made in the precision int8"):
        Estimator.load(bundle_copy, device="cpu")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"precision": "float16", "device": "cpu"}, "needs a CUDA device"),
        ({"precision": "fp32"}, "no precision 'fp32'"),
        ({"device": "gpu"}, "not available"),
        ({"threads": -1}, "from 0 to 256"),
    ],
)
def test_a_wrong_way_to_run_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        Estimator.load("demo", **options)
