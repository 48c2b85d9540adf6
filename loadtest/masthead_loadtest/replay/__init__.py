"""`masthead loadtest`: replays one clip as many live streams, and checks a cluster against objectives."""
