import pytest

from masthead_shared.datasets.mot import MotRow, parse_row, split_row


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t", " "])
def test_each_delimiter_gives_same_row(delimiter):
    line = delimiter.join(["3", "7", "1.5", "2", "30", "40", "0.5", "2", "-1"])
    assert parse_row(split_row(f"{line}\n")) == MotRow(3, 7, (1.5, 2, 30, 40), 0.5, "2")


def test_absent_confidence_and_class_default_to_one():
    assert parse_row(split_row("1,2,0,0,5,5"))[3:] == (1, "1")


def test_decimal_comma_and_non_numeric_id_need_their_options():
    line = "1;none;0,5;0;5;5"
    assert parse_row(split_row(line, decimal_comma=True), ignore_id=True).box == (0.5, 0, 5, 5)
    with pytest.raises(ValueError, match="0,5"):
        parse_row(split_row(line), ignore_id=True)
    with pytest.raises(ValueError, match="none"):
        parse_row(split_row(line, decimal_comma=True))
