"""The parts of speed_vs_peers.py."""
