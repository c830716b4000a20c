# The certified worst case of a set around its estimate, in radians and metres. Infinite where unbounded.

float64 rotation
# For the object's origin.
float64 translation
# For its centre, which is the mean of its keypoints. This one does not depend on where the origin is.
float64 center_translation

# The radii hold for a symmetric copy of each pose in the set.
bool modulo_symmetry

# Members that come this far, which shows how tight the radii are. A witness is NaN where none was found.
float64 rotation_attained
float64 translation_attained
geometry_msgs/Pose rotation_witness
geometry_msgs/Pose translation_witness

# A box, along the camera's axes, that holds the object's origin under every pose in the set.
geometry_msgs/Point box_min
geometry_msgs/Point box_max
