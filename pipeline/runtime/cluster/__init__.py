"""Join a Ray cluster, and send users' files to its nodes."""
