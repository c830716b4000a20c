"""What `purse benchmark` measures."""
