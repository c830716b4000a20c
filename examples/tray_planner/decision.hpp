// Each part lies in one of a tray's slots. The planner picks it once its set rules out all the others.

#ifndef TRAY_PLANNER__DECISION_HPP_
#define TRAY_PLANNER__DECISION_HPP_

#include <cstddef>
#include <string>
#include <vector>

#include "purse_ros/pose_set.hpp"

/// What to do about one instance. `slots` has the pose of a part in each, in the set's frame.
inline std::string decide(
  const purse_ros::msg::Purse & purse, const std::vector<geometry_msgs::msg::Pose> & slots)
{
  if (!purse.guarantee.in_force) {
    return "look again, as " + purse.guarantee.reason;
  }
  if (purse.status != purse_ros::msg::Purse::OK) {
    return "look again, as the set has no known member";
  }

  const purse_ros::PoseSet set(purse);
  std::vector<std::size_t> possible;
  for (std::size_t slot = 0; slot < slots.size(); ++slot) {
    if (set.contains(slots[slot])) {
      possible.push_back(slot);
    }
  }
  if (possible.empty()) {
    return "leave it, as it sits in no slot";
  }
  if (possible.size() > 1) {
    return "look again, as it may be in any of " + std::to_string(possible.size()) + " slots";
  }
  return "pick from slot " + std::to_string(possible.front());
}

#endif  // TRAY_PLANNER__DECISION_HPP_
