"""The folder that a prediction run fills, and where each thing goes in it."""

from dataclasses import dataclass

from cl_ray.core.errors import ClRayError
from cl_ray.data.frames import Frame
from cl_ray.io import files
from cl_ray.io.writing import require_own

FOLDERS = ("masks", "pictures", "videos")
TABLE, COCO, PARTS = "predictions.parquet", "coco.json", ".parts"


@dataclass(frozen=True)
class Outputs:
    root: str

    def at(self, name: str) -> str:
        return f"{self.root}/{name}"

    def mask(self, name: str, frame: Frame) -> str:
        return self.at(f"masks/{name}.png" if frame.time is None else f"masks/{name}/{frame.number:06d}.png")

    def picture(self, name: str) -> str:
        return self.at(f"pictures/{name}.jpg")

    def video(self, name: str) -> str:
        return self.at(f"videos/{name}.mp4")

    def wrote(self, location: str) -> bool:
        """Whether an earlier run wrote this, into a folder inside its own source."""
        folders = tuple(self.at(f"{folder}/") for folder in (*FOLDERS, PARTS))
        return location.startswith(folders) or location in (self.at(TABLE), self.at(COCO))

    def existing(self) -> set[str]:
        folders = [self.at(folder) for folder in FOLDERS if files.exists(self.at(folder))]
        return {f"{folder}/{path}" for folder in folders for path in files.walk(folder)}

    def require_free(self) -> None:
        """Only what a run can make again is ever replaced: not a dataset's masks, nor the record of a stream."""
        require_own(self.root, "predict", PARTS, (*FOLDERS, TABLE, COCO))
        if files.exists(self.at(f"{PARTS}/stream")):
            raise ClRayError(f"{self.root} holds the record of a stream, which would be lost. Choose another --out.")
