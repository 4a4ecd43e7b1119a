from tests.prediction.conftest import camera, out, photos  # noqa: F401
