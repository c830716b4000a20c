"""Nodes, services and message conversion. Nothing else imports ROS."""
