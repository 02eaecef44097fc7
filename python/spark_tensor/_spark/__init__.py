"""All that talks to Spark."""
