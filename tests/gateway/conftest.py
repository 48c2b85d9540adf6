import pytest

from tests.support.gateway_harness import GatewayHarness


@pytest.fixture
def start_gateway(tmp_path):
    """A function that starts a gateway with the given settings sections."""
    gateways = []

    def create_gateway(**sections):
        gateways.append(GatewayHarness(tmp_path, **sections))
        return gateways[-1]

    yield create_gateway
    for harness in gateways:
        harness.stop()


@pytest.fixture
def gateway(start_gateway):
    return start_gateway()
