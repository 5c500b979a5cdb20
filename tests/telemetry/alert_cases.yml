# SPDX-License-Identifier: MIT
# For "promtool test rules". Each rule here has a series that must fire it, and one that must not.
# The longer histories of errors and downs are in test_alerts.py.
rule_files: [../../daemon/telemetry/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="rdmad", instance="dead"}', values: 0+0x30}
      - {series: 'up{job="rdmad", instance="restarted"}', values: 1+0x28 0 0}
      - {series: 'up{job="other", instance="unrelated"}', values: 0+0x30}
      - {series: 'rdmad_up{instance="textfile"}', values: 0+0x30}
      - {series: 'rdmad_port_up{instance="down"}', values: 0+0x30}
      - {series: 'rdmad_port_expected_up{instance="down"}', values: 1+0x30}
      - {series: 'rdmad_port_up{instance="unused"}', values: 0+0x30}
      - {series: 'rdmad_port_expected_up{instance="unused"}', values: 0+0x30}
      - {series: 'rdmad_port_flapping{instance="flapping"}', values: 0+0x29 1}
      - {series: 'rdmad_port_flapping{instance="calm"}', values: 1+0x29 0}
      - {series: 'rdmad_port_degraded{instance="slow"}', values: 1+0x30}
      - {series: 'rdmad_port_degraded{instance="fast"}', values: 0+0x30}
      - {series: 'rdmad_port_errors_total{instance="noisy", counter="symbol_error"}', values: 0+9x30}
      - {series: 'rdmad_port_errors_total{instance="once", counter="symbol_error"}', values: 0+0x27 9 9 9}
      - {series: 'rdmad_port_errors_total{instance="full"}', values: 255+0x30}
      - {series: 'rdmad_port_saturated{instance="full"}', values: 1+0x30}
      - {series: 'rdmad_port_saturated{instance="harmless"}', values: 1+0x30}
      - {series: 'rdmad_device_usable{instance="failed"}', values: 0+0x30}
      - {series: 'rdmad_device_stalled{instance="stalled"}', values: 1+0x30}
      - {series: 'rdmad_device_usable{instance="working"}', values: 1+0x30}
      - {series: 'rdmad_objects_not_restored{instance="gone", state="gone"}', values: 0+0x29 1}
      - {series: 'rdmad_objects_not_restored{instance="held", state="held"}', values: 1+0x30}
      - {series: 'rdmad_objects_not_restored{instance="rebooted", state="ended"}', values: 1+0x30}
      - {series: 'rdmad_objects_not_restored{instance="cleared", state="gone"}', values: 1+0x29 0}
      - {series: 'rdmad_sets_failed{instance="typo"}', values: 1+0x30}
      - {series: 'rdmad_sets_failed{instance="editing"}', values: 0+0x28 1 1}
      - {series: 'rdmad_working_ports{instance="short", expectation="0"}', values: 7+0x30}
      - {series: 'rdmad_expected_ports{instance="short", expectation="0"}', values: 8+0x30}
      - {series: 'rdmad_working_ports{instance="ample", expectation="0"}', values: 8+0x30}
      - {series: 'rdmad_expected_ports{instance="ample", expectation="0"}', values: 8+0x30}
      - {series: 'rdmad_working_ports{instance="ample", expectation="1"}', values: 3+0x30}
      - {series: 'rdmad_expected_ports{instance="ample", expectation="1"}', values: 2+0x30}
      - {series: 'rdmad_finding{instance="bare", id="address_missing"}', values: 1+0x30}
      - {series: 'rdmad_finding{instance="renewing", id="address_missing"}', values: _x29 1 1}
      - {series: 'rdmad_finding{instance="half", id="bond_member_down"}', values: 1+0x30}
      - {series: 'rdmad_port_degraded{instance="half"}', values: 1+0x30}
      - {series: 'rdmad_finding{instance="mended", id="bond_member_down"}', values: 1+0x28 stale}
      - {series: 'rdmad_finding{instance="odd", id="firmware_differs"}', values: 1+0x30}
      - {series: 'rdmad_finding{instance="training", id="peer_down"}', values: _x27 1+0x3}
      - {series: 'rdmad_finding{instance="dead card", id="card_without_device"}', values: 1+0x30}
      - {series: 'rdmad_finding{instance="probing", id="card_without_device"}', values: _x27 1+0x3}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="RdmadDown", instance="dead"}', value: 1}
          - {labels: '{alertname="RdmadDown", instance="textfile"}', value: 1}
          - {labels: '{alertname="RdmaPortDown", instance="down"}', value: 1}
          - {labels: '{alertname="RdmaPortFlapping", instance="flapping"}', value: 1}
          - {labels: '{alertname="RdmaLinkDegraded", instance="slow"}', value: 1}
          - {labels: '{alertname="RdmaPortErrors", instance="noisy"}', value: 1}
          - {labels: '{alertname="RdmaCounterSaturated", instance="full"}', value: 1}
          - {labels: '{alertname="RdmaDeviceFailed", instance="failed"}', value: 1}
          - {labels: '{alertname="RdmaDeviceFailed", instance="stalled"}', value: 1}
          - {labels: '{alertname="RdmaObjectsNotRestored", instance="gone"}', value: 1}
          - {labels: '{alertname="RdmaObjectsNotRestored", instance="held"}', value: 1}
          - {labels: '{alertname="RdmaSetFailed", instance="typo"}', value: 1}
          - {labels: '{alertname="RdmaTooFewPorts", instance="short"}', value: 1}
          - {labels: '{alertname="RdmaPortNotAsExpected", instance="bare"}', value: 1}
          - {labels: '{alertname="RdmaBondMemberDown", instance="half"}', value: 1}
          - {labels: '{alertname="RdmaCardUnlikePeers", instance="odd"}', value: 1}
          - {labels: '{alertname="RdmaCardWithoutDevice", instance="dead card"}', value: 1}
