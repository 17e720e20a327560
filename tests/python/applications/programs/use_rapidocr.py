import sys

import numpy as np
from rapidocr import RapidOCR

# By default, it enlarges an image to 736 pixels, which takes a software driver long.
result = RapidOCR(params={"Det.limit_side_len": 64})(sys.argv[1])
np.savez("result", text=result.txts, boxes=result.boxes, scores=result.scores)
