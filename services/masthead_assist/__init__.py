"""Short-term tracking: propagates each target from frame to frame, including through missed detections."""
