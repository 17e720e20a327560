import sys

import numpy as np
from ultralytics import ASSETS, YOLO

(result,) = YOLO(sys.argv[1], task="detect")(ASSETS / "bus.jpg", max_det=3)
np.savez("result", boxes=result.boxes.xyxy, scores=result.boxes.conf, labels=result.boxes.cls.int())
