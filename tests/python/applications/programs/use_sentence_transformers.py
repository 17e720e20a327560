import numpy as np
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", backend="onnx")
np.savez("result", vectors=model.encode(["A cat sat on the mat.", "Taxes are due."]))
