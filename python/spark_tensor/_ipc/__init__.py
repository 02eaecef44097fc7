"""Messages, functions and failures on their way to another process."""
