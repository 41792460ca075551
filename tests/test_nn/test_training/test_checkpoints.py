import shutil
from pathlib import Path

import pytest

from tests.test_nn.test_training import stored


def test_a_checkpoint_of_release_0_1_0_goes_on_as_it_did_there(tmp_path):
    path = shutil.copy(Path(__file__).with_name("checkpoint-0.1.0.safetensors"), tmp_path)
    assert stored.run(2, path).column("epoch") == [1, 2]
    losses = stored.run(4, path).column("train_loss")
    assert losses == pytest.approx([0.704124, 0.625443, 0.624276, 0.570523], rel=1e-4)
