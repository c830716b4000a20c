"""`purse_node`: images in, pose sets out, and planners' queries answered meanwhile."""

import threading

from rclpy.node import Node

from purse_ros.estimator import Estimator
from purse_ros.frames import decode_camera, decode_image
from purse_ros.geometry import Camera
from purse_ros.msg import PurseArray
from purse_ros.ros.camera_input import CameraInput, Capture
from purse_ros.ros.history import History, Result
from purse_ros.ros.messages import purse_message
from purse_ros.ros.parameters import declare_parameters
from purse_ros.ros.running import spin
from purse_ros.ros.services import Services


class PurseNode(Node):
    def __init__(self) -> None:
        super().__init__("purse_node")
        settings = declare_parameters(self)
        self._history = History(settings.pop("history"), settings.pop("max_age"))
        self._estimator = Estimator.load(**{**settings, "delta": settings["delta"] or None})
        self.get_logger().info(
            "Loading kernels. The first start after installing compiles them, in up to a minute."
        )
        self._estimator.warm_up()

        names = [model.name for model in self._estimator.bundle.objects]
        self._publisher = self.create_publisher(PurseArray, "~/purses", 10)
        self._queries = Services(self, names, self._history)
        self._input = CameraInput(self)
        self._camera: Camera | None = None
        self._worker = threading.Thread(target=self._work, name="inference")
        self._worker.start()
        self.get_logger().info(
            f"Looking for {', '.join(names)} in the {'rectified' if self._input.rectified else 'raw'} images on "
            f"{self._input.topic}, at epsilon {settings['epsilon']}, on {self._estimator.predictor.inference.device}."
        )

    def destroy_node(self) -> None:
        self._input.close()
        self._worker.join()
        super().destroy_node()

    def _work(self) -> None:
        while capture := self._input.take():
            try:
                self._process(capture)
            except Exception as error:  # No frame may end this thread, which would leave a silent node.
                if self.context.ok():
                    reason = error if isinstance(error, ValueError) else repr(error)
                    self.get_logger().error(f"Dropped a frame: {reason}", throttle_duration_sec=1.0)

    def _process(self, capture: Capture) -> None:
        header = capture.image.header
        estimates = self._estimator(decode_image(capture.image), self._camera_of(capture))
        self._history.add(Result(header, capture.arrival, estimates))
        self._publisher.publish(PurseArray(header=header, purses=[purse_message(each) for each in estimates]))

    def _camera_of(self, capture: Capture) -> Camera:
        """The same object while the camera stays the same, since it keeps its undistortion maps."""
        camera = decode_camera(capture.info, self._input.rectified)
        if self._camera is None or camera.to_json() != self._camera.to_json():
            self._camera = camera
            if reason := self._estimator.void_reason(camera):
                self.get_logger().warning(
                    f"The promise is not in force: {reason}.", throttle_duration_sec=10.0
                )
        return self._camera


def main() -> int:
    return spin("purse_node", PurseNode)


if __name__ == "__main__":
    raise SystemExit(main())
