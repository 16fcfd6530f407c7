"""End-to-end tests: `allot scheduler` against a real control plane."""
