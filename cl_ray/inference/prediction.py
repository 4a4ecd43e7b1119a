"""The prediction that a loaded store gives. An export's runner gives the same, without the drawing."""

import numpy as np

from cl_ray.core.results import Prediction
from cl_ray.data import ImageSource, read_image
from cl_ray.inference.pictures import annotate


class DrawnPrediction(Prediction):
    def plot(self, image: ImageSource) -> np.ndarray:
        """Draw the mask or the boxes on the frame.

        Args:
            image: The frame that was predicted: a path, bytes, a PIL image or an RGB array.

        Returns:
            A new RGB array.

        Example:
            >>> PIL.Image.fromarray(model.predict("crossing.jpg").plot("crossing.jpg")).save("drawn.jpg")
        """
        return annotate(read_image(image), self)
