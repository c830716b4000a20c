# The image's own stamp and frame.
std_msgs/Header header

# One for each detected instance. An object that is missing here was not detected, which does not mean absent.
Purse[] purses
