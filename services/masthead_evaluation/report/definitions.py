"""The definitions that the report shows beside each table and plot."""

_DETECTION_COLUMNS = {
    "Objects": "Labelled objects. Crowd regions are not counted.",
    "False": "Counted detections that match no labelled object of their class.",
    "Precision": "The share of counted detections that match an object. 1 is best.",
    "Recall": "The share of objects that a counted detection matches. 1 is best.",
    "Accuracy": "Correct decisions over all decisions. Objects of other classes count as correct rejections.",
    "AP50": "Precision averaged over all recalls, for boxes that overlap by an IoU of 0.5. IoU is the area "
    "that two boxes share, over the area that they cover.",
    "AP": "The mean of that average over IoUs from 0.5 to 0.95, so it also rewards exact boxes.",
}

COLUMN_DEFINITIONS = {
    "Tracking": {
        "HOTA": "Combines how well objects are detected and how well each keeps one id. 100 is best.",
        "IDF1": "The share of labelled and reported boxes that match under one id per object. 100 is best.",
        "MOTA": "100 minus misses, false boxes and id switches per 100 labelled boxes. Can be negative.",
        "Precision": "The share of reported boxes that match a labelled one, at an IoU of 0.5.",
        "Recall": "The share of labelled boxes that a reported one matches, at an IoU of 0.5.",
        "Id switches": "How often an object's track number changed.",
    },
    "Finds and false alarms": {
        "Objects found": "Labelled objects that a true track followed.",
        "Alerted": "Labelled objects that raised an alert. Unwatched classes raise none.",
        "Median wait (s)": "The median wait of the alerted objects.",
        "Slowest (s)": "The longest wait.",
        "False tracks": "Out of all tracks.",
        "A minute": "False tracks per minute of analysed video.",
        "False alerts": "Alerts about a false track, and person alerts about an object of another class.",
    },
    "What the positions rest on": {
        "Positions": "Boxes that were detected, followed by motion, matched by appearance (stillness) or "
        "predicted.",
        "On an object (%)": "The share of them that are on a labelled object.",
        "True tracks helped": "True tracks with at least one such box on their object.",
        "Helped (%)": "The same, as a share of the true tracks.",
    },
    "Objects": {
        "Frames": "Frames in which the object is labelled.",
        "Tracked (%)": "The share of them in which a true track is on it.",
        "Tracks": "The numbers of those tracks, longest first.",
        "Reported as": "The label of the longest.",
        "First track (s)": "From its first labelled frame until a track on it was published.",
        "First alert (s)": "From its first labelled frame until its first alert.",
    },
    "Anomalies": {
        "Found first": "Objects whose best anomaly ranks above every anomaly on water in its image.",
        "Share": "The same, as a share of all objects. 1 is best.",
        "Found at all": "Objects that any anomaly hits.",
        "Median queries": "Anomalies to inspect, best first, until the object is found. 1 is best.",
        "Median efficiency": "How many times fewer queries than a random search needs.",
    },
    "First-occurrence efficiency": {
        "Positive tiles": "16 px tiles that overlap the object.",
        "Random baseline": "The expected number of random tiles to inspect until one overlaps it.",
        "Efficiency": "The random baseline over the queries that were needed.",
    },
    "Detections": _DETECTION_COLUMNS,
    "Detections by size": _DETECTION_COLUMNS,
    "Detections without each part": _DETECTION_COLUMNS,
}
"""By table title and column."""

PLOT_DEFINITIONS = {
    "The objects that were tracked least": "The share of each object's labelled frames in which a true track "
    "is on it. Longer is better.",
    "Time to first alert": "How many objects have a track, and an alert, by each time after they appeared. "
    "An earlier rise is better.",
    "HOTA without each part": "The tracking score when one component is disabled. A shorter bar means that "
    "the component contributes more.",
    "Queries before each object's first occurrence": "How many anomalies to inspect, best first, until "
    "each object is found. Lower is better. The dashes show a random search.",
    "Anomaly scores": "The grey area counts anomalies on water by score, and each tick is one object's best "
    "score. Ticks to the right of the grey area are better.",
    "Precision and recall at an IoU of 0.5": "How precision falls as the score threshold is lowered to find "
    "more objects. The area under each curve is its AP50.",
    "Detection scores": "The scores of true and false detections. Those to the right of the threshold are "
    "counted in precision and recall.",
}
"""By the part of the title before any colon."""
