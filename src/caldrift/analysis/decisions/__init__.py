"""From a measurement to a decision: which budget, which threshold, which map, and whether a change is safe."""
