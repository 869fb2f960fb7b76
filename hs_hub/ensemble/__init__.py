"""Members together: the vote, its calibration, the student and explanations."""
