"""What ./dev does."""
