"""Run the frameworks' own test suites on strop."""
