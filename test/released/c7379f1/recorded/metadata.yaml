rosbag2_bagfile_information:
  compression_format: ''
  compression_mode: ''
  custom_data: null
  duration:
    nanoseconds: 1036187255
  files:
  - duration:
      nanoseconds: 1036187255
    message_count: 16
    path: recorded.mcap
    starting_time:
      nanoseconds_since_epoch: 1799085719860576397
  message_count: 16
  relative_file_paths:
  - recorded.mcap
  ros_distro: rosbags
  starting_time:
    nanoseconds_since_epoch: 1799085719860576397
  storage_identifier: mcap
  topics_with_message_count:
  - message_count: 4
    topic_metadata:
      name: /camera_info
      offered_qos_profiles: []
      serialization_format: cdr
      type: sensor_msgs/msg/CameraInfo
      type_description_hash: 
        RIHS01_b3dfd68ff46c9d56c80fd3bd4ed22c7a4ddce8c8348f2f59c299e73118e7e275
  - message_count: 4
    topic_metadata:
      name: /truth/notes
      offered_qos_profiles: []
      serialization_format: cdr
      type: std_msgs/msg/String
      type_description_hash: 
        RIHS01_df668c740482bbd48fb39d76a70dfd4bd59db1288021743503259e948f6b1a18
  - message_count: 4
    topic_metadata:
      name: /purse_node/purses
      offered_qos_profiles: []
      serialization_format: cdr
      type: purse_ros/msg/PurseArray
      type_description_hash: 
        RIHS01_8a625041d27b028fa85ed406c3ace68a68925a244470d2bb698f65d9212f436f
  - message_count: 0
    topic_metadata:
      name: /image
      offered_qos_profiles: []
      serialization_format: cdr
      type: sensor_msgs/msg/Image
      type_description_hash: 
        RIHS01_d31d41a9a4c4bc8eae9be757b0beed306564f7526c88ea6a4588fb9582527d47
  - message_count: 4
    topic_metadata:
      name: /truth/obj_1
      offered_qos_profiles: []
      serialization_format: cdr
      type: geometry_msgs/msg/PoseArray
      type_description_hash: 
        RIHS01_af0cc36d190e104d546d168d6b39df04fa4b4ccecf59cb4c9ed328d3d5004aa0
  version: 9
