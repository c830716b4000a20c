cmake_minimum_required(VERSION 3.16)
project(tray_planner)

find_package(ament_cmake REQUIRED)
find_package(purse_ros REQUIRED)
find_package(rclcpp REQUIRED)

add_executable(tray_planner tray_planner.cpp)
target_link_libraries(tray_planner purse_ros::pose_set rclcpp::rclcpp)
install(TARGETS tray_planner DESTINATION lib/${PROJECT_NAME})

ament_package()
