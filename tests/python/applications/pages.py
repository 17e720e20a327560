"""Images of text."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def page(lines, size):
    image = Image.new("RGB", size, "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((12, 12 + 44 * row), line, "black", ImageFont.load_default(26))
    return np.asarray(image)
