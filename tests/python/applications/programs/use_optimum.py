import sys

import numpy as np
from optimum.onnxruntime import ORTModelForSequenceClassification
from transformers import AutoTokenizer, pipeline

model = ORTModelForSequenceClassification.from_pretrained(sys.argv[1], export=True)
classify = pipeline("text-classification", model=model, tokenizer=AutoTokenizer.from_pretrained(sys.argv[1]))
results = classify(["What a fine day.", "It was a film, I suppose."])
np.savez("result", labels=[each["label"] for each in results], scores=[each["score"] for each in results])
