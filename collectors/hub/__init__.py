"""The parts of `RayHub`: `sender` in each worker, `receiver` in the actor, `follower` in the driver."""
