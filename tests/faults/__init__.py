"""allot under faults: a storm on a real control plane, and each write failed in the simulator."""
