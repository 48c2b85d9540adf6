# Grafana's dashboard model. The chart adds a title and a uid, and replaces RELEASE with the release's labels.
schemaVersion: 39
tags: [masthead]
refresh: 30s
time: {from: now-1h, to: now}
graphTooltip: 1
templating:
  list:
    - {name: datasource, label: Prometheus, type: datasource, query: prometheus}
panels:
  - title: Streams watched
    type: stat
    gridPos: {x: 0, "y": 0, w: 6, h: 4}
    datasource: &prometheus {type: prometheus, uid: "${datasource}"}
    fieldConfig:
      defaults: {unit: none, thresholds: {mode: absolute, steps: [{color: text, value: null}]}}
    targets:
      - refId: A
        instant: true
        expr: sum(masthead_streams{RELEASE,state="playing"}) - sum(masthead_streams{RELEASE,state="not_looking"})
  - title: Streams not watched
    type: stat
    gridPos: {x: 6, "y": 0, w: 6, h: 4}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: none, thresholds: {mode: absolute, steps: [{color: green, value: null}, {color: red, value: 1}]}}
    targets:
      - refId: A
        instant: true
        expr: sum(masthead_streams{RELEASE,state="not_looking"}) + max(masthead_streams{RELEASE,state="waiting"})
  - title: Keyframe to tracks, p95
    type: stat
    gridPos: {x: 12, "y": 0, w: 6, h: 4}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: s, thresholds: {mode: absolute, steps: [{color: green, value: null}, {color: red, value: 1}]}}
    targets:
      - refId: A
        instant: true
        expr: histogram_quantile(0.95, sum by (le) (rate(masthead_frame_age_seconds_bucket{RELEASE,service="fuser"}[$__rate_interval])))
  - title: Frames analyzed per second
    type: stat
    gridPos: {x: 18, "y": 0, w: 6, h: 4}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: none, thresholds: {mode: absolute, steps: [{color: text, value: null}]}}
    targets:
      - refId: A
        instant: true
        expr: sum(rate(masthead_frames_total{RELEASE,service="fuser"}[$__rate_interval]))
  - title: Age of live keyframes after each stage, p95
    type: timeseries
    gridPos: {x: 0, "y": 4, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: s, min: 0}
    targets:
      - refId: A
        legendFormat: "{{service}}"
        expr: histogram_quantile(0.95, sum by (service, le) (rate(masthead_frame_age_seconds_bucket{RELEASE}[$__rate_interval])))
  - title: Busy share of the busiest replica
    type: timeseries
    gridPos: {x: 8, "y": 4, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: percentunit, min: 0}
    targets:
      - refId: A
        legendFormat: "{{service}}"
        expr: max by (service) (masthead_busy_share{RELEASE})
  - title: Segments waiting
    type: timeseries
    gridPos: {x: 16, "y": 4, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: none, min: 0}
    targets:
      - refId: A
        legendFormat: "{{service}}"
        expr: sum by (service) (masthead_lag_segments{RELEASE})
  - title: Replicas
    type: timeseries
    gridPos: {x: 0, "y": 12, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: none, min: 0}
    targets:
      - refId: A
        legendFormat: "{{container}}"
        expr: sum by (container) (up{RELEASE})
  - title: Frames shed per second
    type: timeseries
    gridPos: {x: 8, "y": 12, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: none, min: 0}
    targets:
      - refId: A
        legendFormat: "{{service}}"
        expr: sum by (service) (rate(masthead_shed_frames_total{RELEASE}[$__rate_interval]))
  - title: Frames lost per second
    type: timeseries
    gridPos: {x: 16, "y": 12, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: none, min: 0}
    targets:
      - refId: A
        legendFormat: "{{service}}"
        expr: sum by (service) (rate(masthead_lost_frames_total{RELEASE}[$__rate_interval]))
  - title: Batch duration, p95
    type: timeseries
    gridPos: {x: 0, "y": 20, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: s, min: 0}
    targets:
      - refId: A
        legendFormat: "{{service}}"
        expr: histogram_quantile(0.95, sum by (service, le) (rate(masthead_stage_seconds_bucket{RELEASE}[$__rate_interval])))
  - title: Dead letters in ten minutes
    type: timeseries
    gridPos: {x: 8, "y": 20, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: none, min: 0}
    targets:
      - refId: A
        legendFormat: "{{reason}}"
        expr: sum by (reason) (increase(masthead_dead_letters_total{RELEASE}[10m]))
  - title: Frame bytes in Redis
    type: timeseries
    gridPos: {x: 16, "y": 20, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: bytes, min: 0}
    targets:
      - refId: A
        legendFormat: "held"
        expr: sum(masthead_held_bytes{RELEASE})
  - title: Cores in use
    type: timeseries
    gridPos: {x: 0, "y": 28, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: none, min: 0}
    targets:
      - refId: A
        legendFormat: "{{container}}"
        expr: sum by (container) (rate(process_cpu_seconds_total{RELEASE}[$__rate_interval]))
  - title: Memory of the largest replica
    type: timeseries
    gridPos: {x: 8, "y": 28, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: bytes, min: 0}
    targets:
      - refId: A
        legendFormat: "{{container}}"
        expr: max by (container) (process_resident_memory_bytes{RELEASE})
  - title: Streams on each ingest replica
    type: timeseries
    gridPos: {x: 16, "y": 28, w: 8, h: 8}
    datasource: *prometheus
    fieldConfig:
      defaults: {unit: none, min: 0}
    targets:
      - refId: A
        legendFormat: "{{pod}}"
        expr: masthead_streams{RELEASE,state="playing"}
