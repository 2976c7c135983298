# Prometheus alert rules for wg-daemon. Only the first depends on the scrape job's name.
groups:
  - name: wg-daemon
    rules:
      - alert: WireGuardDaemonDown
        expr: up{job="wg-daemon"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "wg-daemon at {{ $labels.instance }} does not answer"

      - alert: WireGuardInterfaceOutage
        expr: wg_daemon_outage == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.interface }} at {{ $labels.instance }} can carry nothing"

      # A client that has left keeps `no-response` until it returns, so that code has its own rule.
      - alert: WireGuardPeerProblem
        expr: wg_daemon_peer_problem{code!="no-response"}
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.name $labels.public_key }} on {{ $labels.interface }}: {{ $labels.code }}"

      - alert: WireGuardPeerUnreachable
        expr: >-
          wg_daemon_peer_problem{code="no-response"}
          and ignoring (code) rate(wg_daemon_peer_sent_bytes_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ or $labels.name $labels.public_key }} on {{ $labels.interface }} does not answer"

      - alert: WireGuardHandshakeFlood
        expr: >-
          sum without (reason) (rate(wg_daemon_dropped_packets_total{
            reason=~"cookie_required|rate_limited|handshake_queue_full"}[5m])) > 100
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.interface }} at {{ $labels.instance }} is turning handshakes away"
