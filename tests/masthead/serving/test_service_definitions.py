import subprocess
import sys

import pytest

from masthead.settings import SECTIONS
from masthead.stages import load_service
from masthead_shared.service_names import SERVICE_NAMES, STAGES


@pytest.mark.parametrize("name", SERVICE_NAMES)
def test_definition_matches_its_name_and_settings_section(name):
    service = load_service(name)
    assert (service.name, service.settings) == (name, SECTIONS[name])
    assert (service.create_stage is not None) == (name in STAGES)
    assert service.create_servicer or service.create_components


def test_loading_definitions_imports_no_service_library():
    code = f"import sys, masthead.stages as s; [*map(s.load_service, {SERVICE_NAMES})]; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"av", "fastapi", "grpc", "kafka", "onnxruntime", "redis", "sklearn"} & set(modules)
