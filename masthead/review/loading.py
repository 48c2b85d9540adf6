"""Adds saved results to a console. Thumbnails are cut from the source once, and then kept in the journal."""

from collections import defaultdict
from collections.abc import Sequence

from masthead.console import Console
from masthead.review.results import SavedResults
from masthead_shared.errors import MastheadError
from masthead_shared.frames.thumbnails import attach_thumbnail
from masthead_shared.stage import FORMAT_VERSION
from masthead_shared.v1.alerts_pb2 import ALERT_REASON_PERSON_LOST, Alert
from masthead_shared.v1.console_pb2 import JournalEntry


def load_results(console: Console, results: SavedResults) -> list[str]:
    """Return warnings. An alert whose image cannot be read is still listed."""
    new_alerts, incomplete_alerts = [], []
    for alert in results.alerts:
        known = console.state.get_alert(alert.id)
        if known is None and console.replay_matcher.find_earlier_alert(alert):
            continue
        if known is None:
            new_alerts.append(alert)
        # A PERSON_LOST thumbnail would show the water at the time of the alert, whose box is not saved.
        if alert.reason != ALERT_REASON_PERSON_LOST and not (known and known.picture_window.width):
            incomplete_alerts.append(alert)
    warning = _attach_thumbnails(incomplete_alerts, results) if incomplete_alerts else ""
    changed = {alert.id: alert for alert in new_alerts}
    for alert in incomplete_alerts:
        if alert.picture_jpeg and alert != console.state.get_alert(alert.id):
            changed[alert.id] = alert
    console.journal.save(
        [JournalEntry(format_version=FORMAT_VERSION, alert=alert) for alert in changed.values()]
    )
    for update in results.final_updates:
        console.handle_message(update)
    return [warning] if warning else []


def _attach_thumbnails(alerts: Sequence[Alert], results: SavedResults) -> str:
    """Return a warning, or an empty string."""
    alerts_by_sequence = defaultdict(list)
    for alert in alerts:
        alerts_by_sequence[alert.header.sequence].append(alert)
    try:
        for sequence, rgb in results.read_images(list(alerts_by_sequence)) if results.read_images else ():
            for alert in alerts_by_sequence[sequence]:
                attach_thumbnail(alert, rgb, results.frames[sequence].events)
                alert.header.height, alert.header.width = rgb.shape[:2]
                if results.has_annotated_images:
                    alert.ClearField("picture_window")
    except MastheadError as error:
        return str(error)
    missing_count = sum(not alert.picture_jpeg for alert in alerts)
    if missing_count and not results.warning:
        return f"the source has no image for {missing_count} of the alerts. Check --source."
    return results.warning
