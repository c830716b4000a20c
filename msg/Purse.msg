# The poses that one object may have. A pose maps object points into the camera's optical frame, in metres.
# Matrices are row-major. `purse_ros.ros.messages.read_purse` rebuilds the set.

# The set has members.
uint8 OK=1
# It is proved to have none, so the true pose was missed.
uint8 EMPTY=2
# No member was found, and emptiness was not proved.
uint8 NO_SAMPLE=3
# Inference raised an error, or on ~/fused the camera has no pose, as guarantee.reason says. There is no set, and the arrays are empty.
uint8 FAILED=4

string object_name
# The instance. It lasts while that is seen or briefly hidden, and the node never uses it again. Zero with no set.
uint32 id
uint8 status
Guarantee guarantee
# A rough chance that the object is there. It promises nothing.
float64 confidence
# Other places in the frame that look like this object, and have no set. Above zero, the sets do not account for it all.
uint32 unresolved
# The share of the object's near side that the depth image shows to be behind something else. NaN without depth.
float64 hidden_share

# A member, and the worst case around it. Unless the status is OK, the pose is NaN and the bounds are infinite.
geometry_msgs/Pose estimate
Bounds bounds

# Members spread over the set, seven numbers each: x y z qx qy qz qw. They understate its size.
float64[] samples

# On ~/fused, the views that made the set. Such a set is in the fixed frame, and has no keypoints and no cut_across:
# it is test 2 alone, with `center` as the keypoints' mean. Zero for one frame's set.
uint32 views
# On ~/fused, the unit vector from the object to where the camera would shrink the set most.
geometry_msgs/Vector3 next_view

# A pose P is in the set if, for one of the symmetries S, the pose P S passes both tests below.
# 16 numbers each, the identity first.
float64[] symmetries

# 1. Each keypoint is in front of the camera, and projects to a pixel y with (y-c)' inv(shape) (y-c) <= 1.
# The camera is an ideal pinhole, with no lens distortion.
float64[9] camera_matrix
# For each keypoint: 3 numbers in the object's frame, 2 in pixels, and 4 in pixels squared.
float64[] keypoints
float64[] centers
float64[] shapes

# 2. Its rotation is within cut_angle of cut_pose's, and it puts the keypoints' mean within cut_distance of
# where cut_pose does, and within cut_across of the line through that place from the camera. Each is infinite where
# the score makes no such cut.
geometry_msgs/Pose cut_pose
float64 cut_angle
float64 cut_distance
float64 cut_across

# The mean of the keypoints, in the object's frame.
geometry_msgs/Point center
# The corners of a convex polytope around the object, 3 numbers each in the object's frame.
float64[] hull
