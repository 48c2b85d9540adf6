from contextlib import contextmanager

import pytest

from masthead.client import ClusterError


@contextmanager
def expect_status(code_name, expected_message=""):
    with pytest.raises(ClusterError, match=expected_message or None) as raised:
        yield raised
    assert raised.value.code.name == code_name
