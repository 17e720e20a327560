import sys

import numpy as np
from fastembed import TextEmbedding

if __name__ == "__main__":
    model = TextEmbedding("sentence-transformers/all-MiniLM-L6-v2", specific_model_path=sys.argv[1])
    documents = ["A cat sat on the mat.", "Taxes are due in April.", "Kittens sleep a lot.", "It rains."]
    np.savez("result", vectors=list(model.embed(documents, batch_size=2, parallel=int(sys.argv[2]) or None)))
