import sys

import numpy as np
from kokoro_onnx import Kokoro

samples, rate = Kokoro(sys.argv[1], sys.argv[2]).create("Thank you", voice="made_up", trim=False)
np.savez("result", loudness=samples.reshape(-1, rate // 40).std(axis=1))
