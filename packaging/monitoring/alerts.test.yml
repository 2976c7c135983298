# For `promtool test rules`: each alert fires on its fault, and not on what only resembles it.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="wg-daemon", instance="a"}', values: 1 0 0 0 0 }
      - { series: 'up{job="wg-daemon", instance="restarted"}', values: 1 1 1 0 1 }
      - { series: 'up{job="other", instance="a"}', values: 0x4 }
      - { series: 'wg_daemon_outage{instance="a", interface="wg0"}', values: 1x4 }
      - { series: 'wg_daemon_outage{instance="a", interface="wg1"}', values: 0x4 }
    alert_rule_test:
      - alertname: WireGuardDaemonDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: wg-daemon, instance: a }
            exp_annotations: { summary: wg-daemon at a does not answer }
      - alertname: WireGuardInterfaceOutage
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a, interface: wg0 }
            exp_annotations: { summary: wg0 at a can carry nothing }

  - interval: 1m
    input_series:
      - { series: 'wg_daemon_peer_problem{interface="wg0", public_key="A", code="routing-loop"}', values: 1x20 }
      - { series: 'wg_daemon_peer_problem{interface="wg0", name="office", code="no-response"}', values: 1x20 }
      - { series: 'wg_daemon_peer_sent_bytes_total{interface="wg0", name="office"}', values: 0+1776x20 }
      - { series: 'wg_daemon_peer_problem{interface="wg0", name="phone", code="no-response"}', values: 1x20 }
      - { series: 'wg_daemon_peer_sent_bytes_total{interface="wg0", name="phone"}', values: 0 1776 2960x18 }
    alert_rule_test:
      - alertname: WireGuardPeerProblem
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, interface: wg0, public_key: A, code: routing-loop }
            exp_annotations: { summary: "A on wg0: routing-loop" }
      - alertname: WireGuardPeerUnreachable
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, interface: wg0, name: office, code: no-response }
            exp_annotations: { summary: office on wg0 does not answer }

  - interval: 1m
    input_series:
      - series: 'wg_daemon_dropped_packets_total{instance="a", interface="wg0", reason="cookie_required"}'
        values: 0+60000x20
      - series: 'wg_daemon_dropped_packets_total{instance="a", interface="wg1", reason="malformed"}'
        values: 0+60000x20
    alert_rule_test:
      - alertname: WireGuardHandshakeFlood
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a, interface: wg0 }
            exp_annotations: { summary: wg0 at a is turning handshakes away }
