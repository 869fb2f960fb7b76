"""Read the tables that users have, and write them back with results."""
