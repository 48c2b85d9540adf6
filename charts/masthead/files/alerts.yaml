groups:
  - name: masthead
    rules:
      - alert: MastheadNotLooking
        expr: sum by (namespace, job) (masthead_streams{RELEASE,state="not_looking"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Streams that are not being analyzed: {{ $value }}"
          description: For these streams, no tracks does not mean no objects. `masthead status` lists each with its cause.

      - alert: MastheadStreamsWaiting
        expr: max by (namespace, job) (masthead_streams{RELEASE,state="waiting"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Streams that no ingest replica has capacity for: {{ $value }}"
          description: They are not being analyzed. Add ingest replicas, or raise player.max_streams.

      - alert: MastheadIngestDown
        expr: absent(masthead_streams{RELEASE})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No ingest replica is running, or Prometheus cannot scrape any
          description: No stream is known to be analyzed, and the other alerts cannot fire. Run `masthead status`.

      - alert: MastheadConsoleDown
        expr: absent(up{RELEASE,container="gateway"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No gateway is running
          description: Alerts reach neither the console nor the feeds. Run `masthead status`.

      - alert: MastheadReplicaDown
        expr: up{RELEASE} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} cannot be scraped"
          description: Run `masthead status`. If the pod is healthy, allow Prometheus in networkPolicy.monitoring.

      - alert: MastheadTracksLate
        expr: >-
          histogram_quantile(0.95,
          sum by (namespace, job, le) (rate(masthead_frame_age_seconds_bucket{RELEASE,service="fuser"}[2m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The p95 latency from live keyframe to tracks exceeds 1 s
          description: Give the busiest stage more replicas. If none is busy, check that the nodes' clocks are synchronized.

      - alert: MastheadShedding
        expr: >-
          sum by (namespace, job) (rate(masthead_shed_frames_total{RELEASE}[2m]))
          / sum by (namespace, job) (rate(masthead_frames_total{RELEASE,service="fuser"}[2m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Shed frames exceed 5% of analyzed frames
          description: Give the busiest stage more replicas, or raise its maxReplicas.

      - alert: MastheadStageSaturated
        expr: max by (namespace, job, service) (masthead_busy_share{RELEASE}) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A replica of the {{ $labels.service }} is over 90% busy"
          description: Add replicas or partitions. A long recording also causes this, harmlessly.

      - alert: MastheadLagging
        expr: sum by (namespace, job, service) (masthead_lag_segments{RELEASE}) > 500
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} segments wait for the {{ $labels.service }}"
          description: Add replicas of it. `masthead status` reports whether its autoscaler is working.

      - alert: MastheadFramesLost
        expr: sum by (namespace, job, service) (increase(masthead_lost_frames_total{RELEASE}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.service }} has lost frames"
          description: They are published as gaps. Check whether Redis restarted, or is short of memory.

      - alert: MastheadDeadLetters
        expr: sum by (namespace, job, service, reason) (increase(masthead_dead_letters_total{RELEASE}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.service }} dead-lettered a segment: {{ $labels.reason }}"
          description: Its log has the cause, and the dead-letters topic has the segment.
