import sys

import numpy as np
from faster_whisper import decode_audio
from faster_whisper.vad import get_speech_timestamps

audio = np.pad(decode_audio(sys.argv[1]), 24000)
np.savez("result", spans=[(each["start"], each["end"]) for each in get_speech_timestamps(audio)])
