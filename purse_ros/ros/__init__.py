"""Nodes, services and message conversion. Apart from its benchmark, nothing else imports ROS."""
