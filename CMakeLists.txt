cmake_minimum_required(VERSION 3.16)
project(purse_ros)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(std_msgs REQUIRED)

file(GLOB interfaces CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" msg/*.msg srv/*.srv)
rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES geometry_msgs std_msgs)

# ROS's wheels export include folders of the machine that built them.
get_directory_property(imported IMPORTED_TARGETS)
list(FILTER imported INCLUDE REGEX "__rosidl_generator_py$")
foreach(target IN LISTS imported)
  get_target_property(folders ${target} INTERFACE_INCLUDE_DIRECTORIES)
  set(existing "")
  foreach(folder IN LISTS folders)
    if(EXISTS "${folder}")
      list(APPEND existing "${folder}")
    endif()
  endforeach()
  set_target_properties(${target} PROPERTIES INTERFACE_INCLUDE_DIRECTORIES "${existing}")
endforeach()

# The C++ header, which goes beside the generated ones. Other packages link purse_ros::pose_set.
rosidl_get_typesupport_target(messages ${PROJECT_NAME} rosidl_typesupport_cpp)
add_library(pose_set INTERFACE)
target_include_directories(pose_set INTERFACE "$<INSTALL_INTERFACE:include/${PROJECT_NAME}>")
target_compile_features(pose_set INTERFACE cxx_std_17)
target_link_libraries(pose_set INTERFACE ${messages})
install(DIRECTORY include/ DESTINATION include/${PROJECT_NAME})
install(TARGETS pose_set EXPORT export_pose_set)
ament_export_targets(export_pose_set)

# The generator has made a Python package of this name, so the modules join it there.
# What `pip install -e` generated in the source tree stays behind.
install(DIRECTORY purse_ros DESTINATION "${PYTHON_INSTALL_DIR}"
  PATTERN "__pycache__" EXCLUDE PATTERN "*/__pycache__/*" EXCLUDE PATTERN "*.so" EXCLUDE
  PATTERN "*/base/weights.safetensors" EXCLUDE
  PATTERN "*/purse_ros/msg/*" EXCLUDE PATTERN "*/purse_ros/srv/*" EXCLUDE)
# The source tree has only a link to these weights.
install(FILES models/lmo/weights.safetensors DESTINATION "${PYTHON_INSTALL_DIR}/purse_ros/base")
install(PROGRAMS scripts/purse scripts/purse_node scripts/example_planner DESTINATION lib/${PROJECT_NAME})
install(PROGRAMS scripts/purse DESTINATION bin)
install(DIRECTORY config launch DESTINATION share/${PROJECT_NAME})

if(BUILD_TESTING)
  find_package(launch_testing_ament_cmake QUIET)
  if(launch_testing_ament_cmake_FOUND)
    add_launch_test(test/ros/test_launch.py TIMEOUT 300)
  endif()
endif()

ament_export_dependencies(rosidl_default_runtime)
ament_package()
