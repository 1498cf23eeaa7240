"""Each method's options in the study file, and the messages that its two halves exchange."""
