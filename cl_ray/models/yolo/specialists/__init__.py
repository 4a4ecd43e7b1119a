"""Adaptive Residual Context: new classes as specialists on a frozen YOLO."""
