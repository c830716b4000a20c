// Tests poses against a Purse message, with the verdicts of the node's check_membership.
// Purse.msg defines membership, and test/cpp holds this file and the Python to the same cases.

#ifndef PURSE_ROS__POSE_SET_HPP_
#define PURSE_ROS__POSE_SET_HPP_

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "geometry_msgs/msg/pose.hpp"
#include "purse_ros/msg/purse.hpp"

namespace purse_ros
{
namespace detail
{

inline constexpr double infinity = std::numeric_limits<double>::infinity();

inline void require(bool condition, const char * fault)
{
  if (!condition) {
    throw std::invalid_argument(fault);
  }
}

template<typename Numbers>
bool all_finite(const Numbers & numbers)
{
  return std::all_of(numbers.begin(), numbers.end(), [](double x) {return std::isfinite(x);});
}

struct Vector
{
  double x, y, z;

  Vector operator+(const Vector & v) const {return {x + v.x, y + v.y, z + v.z};}
  Vector operator-(const Vector & v) const {return {x - v.x, y - v.y, z - v.z};}
  Vector operator*(double scale) const {return {x * scale, y * scale, z * scale};}
  double dot(const Vector & v) const {return x * v.x + y * v.y + z * v.z;}
  double norm() const {return std::sqrt(dot(*this));}
  Vector cross(const Vector & v) const
  {
    return {y * v.z - z * v.y, z * v.x - x * v.z, x * v.y - y * v.x};
  }
};

/// A rigid motion. `x`, `y` and `z` are the columns of its rotation.
struct Motion
{
  Vector x, y, z, translation;

  static Motion from_pose(const geometry_msgs::msg::Pose & pose)
  {
    const auto & p = pose.position;
    const auto & q = pose.orientation;
    const Vector axis{q.x, q.y, q.z};
    const double length = std::hypot(axis.norm(), q.w);
    require(
      all_finite(std::array{p.x, p.y, p.z}) && std::abs(length - 1) <= 0.01,
      "a pose needs a finite position and a unit quaternion");
    const auto turned = [&](const Vector & v) {
        return v + axis.cross(axis.cross(v) + v * q.w) * (2 / (length * length));
      };
    return {turned({1, 0, 0}), turned({0, 1, 0}), turned({0, 0, 1}), {p.x, p.y, p.z}};
  }

  /// From the 16 numbers of a row-major 4x4 matrix.
  static Motion from_matrix(const double * m)
  {
    const auto column = [m](int i) {return Vector{m[i], m[4 + i], m[8 + i]};};
    const Motion motion{column(0), column(1), column(2), column(3)};
    const Vector & x = motion.x, & y = motion.y, & z = motion.z;
    require(
      Vector{x.dot(x) - 1, y.dot(y) - 1, x.dot(y)}.norm() + (x.cross(y) - z).norm() <= 1e-3 &&
      Vector{m[12], m[13], m[14]}.norm() + std::abs(m[15] - 1) <= 1e-9,
      "each of the symmetries must be a rigid transform");
    return motion;
  }

  Vector turn(const Vector & v) const {return x * v.x + y * v.y + z * v.z;}
  Vector apply(const Vector & v) const {return turn(v) + translation;}

  /// `inner` first, and then this.
  Motion operator*(const Motion & inner) const
  {
    return {turn(inner.x), turn(inner.y), turn(inner.z), apply(inner.translation)};
  }

  /// The angle between the two rotations, accurate near zero and near a half turn.
  double angle_to(const Motion & other) const
  {
    const double twice_sine = (x.cross(other.x) + y.cross(other.y) + z.cross(other.z)).norm();
    return std::atan2(twice_sine, x.dot(other.x) + y.dot(other.y) + z.dot(other.z) - 1);
  }
};

/// A value over its limit. Only an overflow gives NaN, and such a pose is outside.
inline double ratio(double value, double limit)
{
  const double share = value == 0 ? 0 : value / limit;
  return std::isnan(share) ? infinity : share;
}

/// Test 1 of Purse.msg: a keypoint is in front of the camera, and is seen in its ellipse.
class KeypointTest
{
public:
  KeypointTest(const msg::Purse & purse, std::size_t index)
  {
    const double * point = &purse.keypoints[3 * index];
    const double * center = &purse.centers[2 * index];
    const double * shape = &purse.shapes[4 * index];
    const auto & camera = purse.camera_matrix;
    require(
      all_finite(camera) && camera[0] > 0 && camera[4] > 0 && camera[3] == 0 && camera[6] == 0 &&
      camera[7] == 0 && camera[8] == 1,
      "camera_matrix must be [fx s cx 0 fy cy 0 0 1], with positive focal lengths");

    // The shape's Cholesky factor turns the ellipse into the unit disc.
    const double slope = (shape[1] + shape[2]) / (2 * shape[0]);
    const double rest = shape[3] - slope * slope * shape[0];
    require(
      shape[0] > 0 && rest > 0 && std::abs(shape[1] - shape[2]) <= 1e-5 * (shape[0] + shape[3]),
      "each of the shapes must be symmetric and positive definite");
    const Vector u{camera[0], camera[1], camera[2] - center[0]};
    const Vector v{0, camera[4], camera[5] - center[1]};
    point_ = {point[0], point[1], point[2]};
    across_ = u * (1 / std::sqrt(shape[0]));
    down_ = (v - u * slope) * (1 / std::sqrt(rest));
  }

  const Vector & point() const {return point_;}

  /// The Mahalanobis distance of the keypoint's pixel.
  double ratio_at(const Motion & pose) const
  {
    const Vector seen = pose.apply(point_);
    const Vector miss{across_.dot(seen), down_.dot(seen), 0};
    return seen.z > 0 ? ratio(miss.norm(), seen.z) : infinity;
  }

private:
  Vector point_, across_, down_;
};

/// Test 2 of Purse.msg: the rotation and the object's centre are near those of cut_pose.
class CutTest
{
public:
  CutTest(const msg::Purse & purse, const Vector & center)
  : pose_(Motion::from_pose(purse.cut_pose)), center_(center), place_(pose_.apply(center)),
    sight_(place_.norm() > 0 ? place_ * (1 / place_.norm()) : Vector{0, 0, 1}),
    angle_(purse.cut_angle), distance_(purse.cut_distance), across_(purse.cut_across)
  {
    require(
      angle_ >= 0 && distance_ >= 0 && across_ >= 0,
      "cut_angle, cut_distance and cut_across must each be zero, positive or infinite");
  }

  double ratio_at(const Motion & pose) const
  {
    const Vector move = pose.apply(center_) - place_;
    return std::max(
      {ratio(pose_.angle_to(pose), angle_), ratio(move.norm(), distance_),
        ratio(move.cross(sight_).norm(), across_)});
  }

private:
  Motion pose_;
  Vector center_, place_, sight_;
  double angle_, distance_, across_;
};

}  // namespace detail

/// The poses that one Purse message allows, in the frame of its PurseArray's header.
/**
 * This is the geometry alone: check the message's `status` and `guarantee.in_force` before acting on
 * a verdict. A PoseSet keeps no reference to the message, and several threads may ask it at once.
 */
class PoseSet
{
public:
  /// \throws std::invalid_argument if the message has no set, or a malformed one.
  explicit PoseSet(const msg::Purse & purse)
  {
    if (purse.status == msg::Purse::FAILED) {
      throw std::invalid_argument(purse.object_name + " has no set, as " + purse.guarantee.reason);
    }
    read_symmetries(purse.symmetries);
    const detail::Vector center = purse.views > 0 ? fused_center(purse) : read_keypoints(purse);
    const std::array limits{purse.cut_angle, purse.cut_distance, purse.cut_across};
    if (limits != std::array{detail::infinity, detail::infinity, detail::infinity}) {
      cut_.emplace(purse, center);
    }
  }

  /// Whether the object may have this pose.
  /// \throws std::invalid_argument unless it is finite, and its quaternion within 1% of unit length.
  bool contains(const geometry_msgs::msg::Pose & pose) const {return margin(pose) >= 0;}

  /// 1 at the set's centre, 0 on its edge, and negative outside. It throws as `contains` does.
  double margin(const geometry_msgs::msg::Pose & pose) const
  {
    const auto motion = detail::Motion::from_pose(pose);
    double best = detail::infinity;
    for (const auto & symmetry : symmetries_) {
      const auto copy = motion * symmetry;
      double worst = cut_ ? cut_->ratio_at(copy) : 0;
      for (auto each = keypoints_.begin(); each != keypoints_.end() && worst < best; ++each) {
        worst = std::max(worst, each->ratio_at(copy));
      }
      best = std::min(best, worst);
    }
    return 1 - best;
  }

private:
  void read_symmetries(const std::vector<double> & numbers)
  {
    detail::require(
      !numbers.empty() && numbers.size() % 16 == 0 && detail::all_finite(numbers),
      "symmetries must have 16 finite numbers each, and start with the identity");
    for (std::size_t i = 0; i < 16; ++i) {
      detail::require(
        std::abs(numbers[i] - (i % 5 == 0)) <= 1e-9, "symmetries must start with the identity");
    }
    for (std::size_t start = 0; start < numbers.size(); start += 16) {
      symmetries_.push_back(detail::Motion::from_matrix(&numbers[start]));
    }
  }

  /// A fused set is a cut alone. It has no camera, and so no keypoints and no line of sight.
  static detail::Vector fused_center(const msg::Purse & purse)
  {
    const auto & center = purse.center;
    detail::require(
      purse.cut_distance < detail::infinity && purse.cut_across == detail::infinity &&
      detail::all_finite(std::array{center.x, center.y, center.z}),
      "a fused set needs a finite center and cut_distance, and an infinite cut_across");
    return {center.x, center.y, center.z};
  }

  /// Returns the object's centre.
  detail::Vector read_keypoints(const msg::Purse & purse)
  {
    const std::size_t count = purse.keypoints.size() / 3;
    detail::require(
      count >= 4 && purse.keypoints.size() == 3 * count && purse.centers.size() == 2 * count &&
      purse.shapes.size() == 4 * count && detail::all_finite(purse.keypoints) &&
      detail::all_finite(purse.centers) && detail::all_finite(purse.shapes),
      "keypoints, centers and shapes must have 3, 2 and 4 finite numbers for each of 4 or more keypoints");
    detail::Vector sum{0, 0, 0};
    for (std::size_t index = 0; index < count; ++index) {
      sum = sum + keypoints_.emplace_back(purse, index).point();
    }
    return sum * (1.0 / static_cast<double>(count));
  }

  std::vector<detail::Motion> symmetries_;
  std::vector<detail::KeypointTest> keypoints_;
  std::optional<detail::CutTest> cut_;
};

}  // namespace purse_ros

#endif  // PURSE_ROS__POSE_SET_HPP_
