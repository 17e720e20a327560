import sys

import numpy as np
from PIL import Image
from rembg import new_session, remove

cut_out = remove(Image.open(sys.argv[1]), session=new_session("u2netp"))
np.savez("result", pixels=np.asarray(cut_out) / 255)
