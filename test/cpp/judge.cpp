// The C++ side of test_pose_set.py. Given a file with a serialised Purse and one with a PoseArray, it prints
// each pose's verdict and margin and then the example planner's decision, or else why it refuses them.

#include <fstream>
#include <iostream>
#include <iterator>
#include <stdexcept>
#include <vector>

#include "decision.hpp"
#include "geometry_msgs/msg/pose_array.hpp"
#include "purse_ros/pose_set.hpp"
#include "rmw/rmw.h"
#include "rosidl_typesupport_cpp/message_type_support.hpp"

template<typename Message>
Message read_message(const char * path)
{
  std::ifstream file(path, std::ios::binary);
  std::vector<uint8_t> bytes(std::istreambuf_iterator<char>(file), {});
  rmw_serialized_message_t serialised{};
  serialised.buffer = bytes.data();
  serialised.buffer_length = serialised.buffer_capacity = bytes.size();
  Message message;
  const auto * type = rosidl_typesupport_cpp::get_message_type_support_handle<Message>();
  if (rmw_deserialize(&serialised, type, &message) != RMW_RET_OK) {
    throw std::runtime_error(std::string("cannot read ") + path);
  }
  return message;
}

int main(int, char ** argv)
{
  const auto purse = read_message<purse_ros::msg::Purse>(argv[1]);
  const auto poses = read_message<geometry_msgs::msg::PoseArray>(argv[2]).poses;
  std::cout.precision(17);
  try {
    const purse_ros::PoseSet set(purse);
    for (const auto & pose : poses) {
      std::cout << set.contains(pose) << ' ' << set.margin(pose) << '\n';
    }
    std::cout << decide(purse, poses) << '\n';
  } catch (const std::invalid_argument & error) {
    std::cerr << error.what();
    return 2;
  }
}
