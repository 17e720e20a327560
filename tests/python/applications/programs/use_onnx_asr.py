import sys

import numpy as np
import onnx_asr

np.savez("result", text=onnx_asr.load_model("whisper", sys.argv[1]).recognize(sys.argv[2], language="en"))
