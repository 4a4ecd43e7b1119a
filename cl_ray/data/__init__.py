"""One image decoder, one reader per format, and the checks that run before training."""

from cl_ray.data.boxes import Boxes
from cl_ray.data.checking import check_dataset
from cl_ray.data.dataset import Dataset, Problem, Sample
from cl_ray.data.drawing import contact_sheet, draw_boxes, draw_mask, palette
from cl_ray.data.images import MAX_FILE_BYTES, MAX_PIXELS, ImageSource, read_image
from cl_ray.data.masks import IGNORE
from cl_ray.data.opening import NoLabels, open_dataset
from cl_ray.data.report import Report
from cl_ray.data.splitting import hold_out
from cl_ray.data.tree import list_images
from cl_ray.io.files import TooLarge

__all__ = [
    "IGNORE",
    "MAX_FILE_BYTES",
    "MAX_PIXELS",
    "Boxes",
    "Dataset",
    "ImageSource",
    "NoLabels",
    "Problem",
    "Report",
    "Sample",
    "TooLarge",
    "check_dataset",
    "contact_sheet",
    "draw_boxes",
    "draw_mask",
    "hold_out",
    "list_images",
    "open_dataset",
    "palette",
    "read_image",
]
