// An example planner that tests poses by itself, with no call to the node's services.

#include <cstddef>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "decision.hpp"
#include "purse_ros/msg/purse_array.hpp"
#include "rclcpp/rclcpp.hpp"

using purse_ros::msg::PurseArray;

class TrayPlanner : public rclcpp::Node
{
public:
  TrayPlanner()
  : Node("tray_planner"), frame_(declare_parameter("frame", ""))
  {
    const auto numbers = declare_parameter("slots", std::vector<double>{});
    if (frame_.empty() || numbers.empty() || numbers.size() % 7 != 0) {
      throw std::invalid_argument("set `slots` to x y z qx qy qz qw for each, and `frame` to their frame");
    }
    for (std::size_t start = 0; start < numbers.size(); start += 7) {
      const double * row = &numbers[start];
      auto & slot = slots_.emplace_back();
      slot.position.set__x(row[0]).set__y(row[1]).set__z(row[2]);
      slot.orientation.set__x(row[3]).set__y(row[4]).set__z(row[5]).set__w(row[6]);
    }
    subscription_ = create_subscription<PurseArray>(
      "purse_node/purses", 1, [this](const PurseArray & message) {plan(message);});
  }

private:
  void plan(const PurseArray & message) const
  {
    if (message.header.frame_id != frame_) {
      throw std::invalid_argument("the sets are in " + message.header.frame_id + ", not in " + frame_);
    }
    for (const auto & purse : message.purses) {
      RCLCPP_INFO_STREAM(
        get_logger(), purse.object_name << " " << purse.id << ": " << decide(purse, slots_));
    }
  }

  std::string frame_;
  std::vector<geometry_msgs::msg::Pose> slots_;
  rclcpp::Subscription<PurseArray>::SharedPtr subscription_;
};

int main(int argc, char ** argv)
{
  rclcpp::init(argc, argv);
  int status = 0;
  try {
    rclcpp::spin(std::make_shared<TrayPlanner>());
  } catch (const std::exception & error) {
    std::cerr << "tray_planner: " << error.what() << '\n';
    status = 1;
  }
  rclcpp::shutdown();
  return status;
}
