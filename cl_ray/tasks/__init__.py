"""What each command does, without Ray."""
