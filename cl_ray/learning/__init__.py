"""From a config to jobs, and from the jobs' results to a store's next revisions."""
