# In a frame that shows the object, a set holds its true pose with probability at least `coverage`,
# provided that the frame is exchangeable with the calibration frames.

# Rely on the figures below only while this is true.
bool in_force
# Why it is not in force.
string reason

float64 epsilon
# Zero where the threshold was chosen without delta.
float64 delta
# A mean over calibrations. NaN where nothing is promised.
float64 coverage
# The coverage that 95% of calibrations of this size reach. NaN where nothing is promised.
float64 coverage_lower_limit
uint32 calibration_frames

# The set is by the calibration with depth. Otherwise it is by colour alone.
bool used_depth
# Why not, where the node was given a depth topic.
string depth_fault
