"""From unlabelled footage to frames that are ready to label: `discover` and `sample`."""
