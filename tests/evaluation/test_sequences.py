import pytest

from masthead_evaluation.sequences import read_sequence
from masthead_shared.errors import MastheadError


@pytest.mark.parametrize("rate", ["-30", "nan"])
def test_invalid_frame_rate_is_rejected(tmp_path, rate):
    (tmp_path / "gt.txt").write_text("1,1,10,10,20,20\n")
    (tmp_path / "seqinfo.ini").write_text(f"[Sequence]\nframeRate={rate}\n")
    with pytest.raises(MastheadError, match=r"seqinfo\.ini: frameRate"):
        read_sequence(tmp_path)
