"""The examples that call other libraries, as far as they need no download."""

import functools
import re

import numpy as np
import pytest

from examples import whisper_encoder
from tests.scripting.generated import exported, needs_numpy_2
from tests.support import assert_close, runner

pytestmark = needs_numpy_2


def test_the_detector_also_when_nothing_is_found(tmp_path, capsys):
    pytest.importorskip("cv2")
    from examples import detector

    detector.main(str(tmp_path / "detector.onnx"))
    assert re.findall(r"(\d+) boxes, as in Python", capsys.readouterr().out) == ["3", "2", "0"]
    assert [path.name for path in tmp_path.iterdir()] == ["detector.onnx"]


def test_whispers_log_mel_code_unchanged():
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor(chunk_length=2)
    log_mel = functools.partial(whisper_encoder.log_mel, extractor)
    run = runner(exported(log_mel, np.zeros(1, np.float32)))
    for samples in map(whisper_encoder.chirp, (0, 1.3, 3)):
        assert_close(run(samples), log_mel(samples), atol=1e-5)
