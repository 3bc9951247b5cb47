"""The Redis API bridge: its throughput beside a plain worker, and its round trips."""
