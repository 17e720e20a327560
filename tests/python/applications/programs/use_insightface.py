import sys

import numpy as np
from insightface.app import FaceAnalysis
from insightface.data import get_image

analysis = FaceAnalysis(sys.argv[1], providers=["CUDAExecutionProvider", "CPUExecutionProvider"])
analysis.prepare(ctx_id=0, det_size=(256, 256))
faces = analysis.get(get_image("t1"), max_num=2)
np.savez("result", boxes=[face.bbox for face in faces], embeddings=[face.embedding for face in faces])
