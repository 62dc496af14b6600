# Alerts about Stillhere itself. They assume the scrape job "stillhere" and the default metric prefix.
groups:
  - name: stillhere
    rules:
      - alert: StillhereNotWatching
        expr: absent(stillhere_ready == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No Stillhere replica can store heartbeats, so no outage will be noticed.

      - alert: StillhereReplicaDown
        expr: up{job="stillhere"} == 0 or stillhere_ready == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is down or cannot store heartbeats."

      - alert: StillhereFallingBehind
        expr: max(stillhere_watch_lag_seconds) >= 10
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Stillhere cannot store heartbeats in time, so new outages are paged late.

      - alert: StillhereSweepsStalled
        expr: min(stillhere_sweep_age_seconds) > 60
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No Stillhere replica has finished a sweep for a minute.

      - alert: StillhereSweepsFailing
        expr: sum(increase(stillhere_sweep_failures_total[2m])) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: Stillhere keeps failing to record an outage or a recovery. Its log has the cause.

      - alert: StillhereDeliveriesStuck
        expr: max(stillhere_oldest_pending_delivery_age_seconds) > 300
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A page has been waiting for its receiver for more than five minutes.

      - alert: StillhereChannelBroken
        expr: max(stillhere_channels_broken) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: A Stillhere channel is broken, and holds its pages until it is mended.

      - alert: StillhereRefusingHeartbeats
        expr: sum(increase(stillhere_heartbeats_total{outcome="refused"}[2m])) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Stillhere keeps refusing heartbeats, which delays those agents' pages.
