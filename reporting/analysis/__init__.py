"""From `RunData` to numbers and findings. Nothing here knows of HTML or files."""
