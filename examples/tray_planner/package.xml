<?xml version="1.0"?>
<package format="3">
  <name>tray_planner</name>
  <version>0.1.0</version>
  <description>An example planner in C++, which tests poses against purse_ros's sets.</description>
  <maintainer email="maintainers@purse-ros.example">The purse_ros developers</maintainer>
  <license>Apache-2.0</license>

  <buildtool_depend>ament_cmake</buildtool_depend>
  <depend>purse_ros</depend>
  <depend>rclcpp</depend>

  <export>
    <build_type>ament_cmake</build_type>
  </export>
</package>
