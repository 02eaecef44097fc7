"""Makes a folder of speech as one might be handed it: any format and rate, with transcripts beside.

The voice is Piper's en_US-ljspeech-medium, from huggingface.co/rhasspy/piper-voices. It was trained on
the LJ Speech dataset of Keith Ito and Linda Johnson, which is in the public domain.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# Each file's sample rate, channels, encoding and words.
CLIPS = {
    "kitchen/bread.wav": (44100, 2, "PCM_24", "Leave the bread in the oven until it turns brown."),
    "kitchen/soup.flac": (22050, 1, "PCM_16", "The soup needs more salt and a little lemon."),
    "kitchen/table.mp3": (44100, 2, None, "Please put the plates on the table before dinner."),
    "kitchen/water.WAV": (8000, 1, "PCM_16", "Boil the water first, and then add the rice."),
    "travel/bridge.ogg": (32000, 1, "VORBIS", "Cross the bridge and turn left at the old church."),
    "travel/hotel.opus": (48000, 2, "OPUS", "Our hotel is a short walk from the beach."),
    "travel/ticket.mp3": (24000, 1, None, "I would like a ticket for the last train to London."),
    "travel/weather.wav": (16000, 1, "PCM_U8", "The flight was late because of heavy snow."),
}

model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
voice = PiperVoice.load(model, config)
# With no noise, every run says the same.
steady = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, volume=0.8)

for name, (rate, channels, encoding, words) in CLIPS.items():
    path = Path(sys.argv[1], name)
    path.parent.mkdir(parents=True, exist_ok=True)
    spoken = np.concatenate([part.audio_float_array for part in voice.synthesize(words, steady)])
    samples = np.tile(soxr.resample(spoken, voice.config.sample_rate, rate)[:, None], channels)
    soundfile.write(path, samples, rate, encoding, format="OGG" if encoding == "OPUS" else None)
    path.with_suffix(".txt").write_text(words)
    print(f"{name}: {len(samples) / rate:.1f} s at {rate} Hz, {('mono', 'stereo')[channels - 1]}")
