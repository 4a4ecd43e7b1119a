"""What everything uses: errors, result types, hardware, image operations and pretrained weights."""
