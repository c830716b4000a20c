"""What `purse benchmark` measures, apart from the ROS graph."""
