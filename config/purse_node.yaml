# Parameters of purse_node, at their defaults. epsilon and delta may change while it runs;
# the others are read when it is configured.
/**:
  ros__parameters:
    # The folder of a calibrated bundle, or "demo" for the one inside the package. Required.
    bundle: ""
    # The share of sets that may miss the true pose. It needs 1/epsilon - 1 calibration frames or more.
    epsilon: 0.1
    # Above zero, all but this share of calibrations reach 1 - epsilon, at the cost of larger sets.
    delta: 0.0
    # pose, ellipse, ball, vote or radius. Empty is pose, or ellipse with per_keypoint.
    score: ""
    # Calibrate each of the K keypoints alone, which promises only 1 - K epsilon.
    per_keypoint: false
    # Pose samples in each published set.
    samples: 100
    # auto, cpu, cuda or cuda:N.
    device: auto
    # int8 (on the CPU), float32, float16 (on CUDA), or auto for the fastest that is calibrated.
    precision: auto
    # Threads that work on a frame. 0 is one a core, up to 8.
    threads: 0
    # The images are renders. A calibration made on renders promises nothing without this.
    # It also lets the camera repeat a picture, as one with no noise does.
    simulated: false
    # Seconds after its stamp at which a frame is stale. The camera's clock must agree with the node's within this.
    max_age: 2.0
    # Frames that are kept to answer queries by stamp.
    history: 100
    # raw images use K and D, and rectified ones P and R. auto goes by the image topic's name.
    rectification: auto
    # The topic of the depth images, which needs a calibration with depth. Empty goes by colour alone.
    depth: ""
    # Their camera info topic, which unregistered depth needs. Empty is camera_info beside them.
    depth_info: ""
    # Seconds between a picture's stamp and its depth image's, at most.
    max_depth_gap: 0.02
    # For an external bundle, the other estimator's poses: [OBJECT=]TOPIC, or any number of [OBJECT=]tf:FRAME.
    poses: ""
    # The source's name in the calibration, where that is not its topic or frames.
    source_name: ""
    # The frame in which the views of still objects are fused, such as the arm's base. Empty fuses none.
    fixed_frame: ""
    # A PoseStamped topic with the camera's pose in that frame, under each image's stamp. Empty takes it from TF.
    camera_pose: ""
    # Distinct views in a fused set, at most.
    views: 3
    # The most that the camera's pose is off, by the arm's and the hand-eye calibration's errors together.
    # It goes into every fused set. The distance is in metres.
    camera_error_degrees: 0.2
    camera_error_distance: 0.001
    # Seconds for which a view is fused with later ones.
    max_view_age: 60.0
    # The lowest next view that is proposed, over the fixed frame's xy plane. -90.0 allows any.
    least_elevation_degrees: 30.0
    # The drift alarm's rate with no drift, at 30 distinct views a second. 0.0 turns it off.
    false_alarms_per_hour: 0.0001
    # Broadcast each object's estimate on TF.
    publish_tf: true
    # Configure and activate at start-up. Turn it off for a lifecycle manager.
    autostart: true
