"""The parts of `record-run`: running a command unchanged, and recording it from outside."""
