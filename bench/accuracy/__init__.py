"""The parts of accuracy_vs_peers.py."""
