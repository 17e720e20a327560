import sys
import wave

import numpy as np
from piper import PiperVoice, SynthesisConfig

voice = PiperVoice.load(sys.argv[1])
with wave.open("speech.wav", "wb") as file:
    voice.synthesize_wav("Thank you very much.", file, SynthesisConfig(noise_scale=0, noise_w_scale=0))
with wave.open("speech.wav") as file:
    np.savez("result", samples=np.frombuffer(file.readframes(file.getnframes()), "<i2") / 32768)
