"""Timings against peers, as ratios in one run. See docs/speed.md."""
