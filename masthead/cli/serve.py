"""`masthead serve`: run services of a cluster in this process."""

from typing import Annotated

import typer

from masthead.cli.exits import ExitCode, stop_on_signals
from masthead.cli.options import ConfigOption, DeviceOption, Profile, ProfileOption, resolve_settings
from masthead_shared.runners.threads import use_one_thread_per_library
from masthead_shared.service_names import ServiceName


def serve_services(
    services: Annotated[list[ServiceName], typer.Argument(metavar="SERVICE...", help=", ".join(ServiceName))],
    profile: ProfileOption = Profile.default,
    config: ConfigOption = None,
    device: DeviceOption = None,
) -> None:
    """Run services over Kafka and Redis, until SIGTERM or Ctrl-C."""
    use_one_thread_per_library()
    settings = resolve_settings(profile, config, runtime={"device": device and device.value})
    with stop_on_signals() as stop:
        from masthead.serving import process
        from masthead_shared.observability.logs import start_logging

        start_logging(settings.cluster.log_level, settings)
        if not process.serve(list(dict.fromkeys(service.value for service in services)), settings, stop):
            raise typer.Exit(ExitCode.FAILED)
