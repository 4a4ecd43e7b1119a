"""YOLO detectors, from Ultralytics' layers, loss and augmentation."""
