# SPDX-License-Identifier: MIT
# Alert rules for Prometheus. They expect the job that scrapes --metrics to be called "rdmad".
groups:
  - name: rdmad
    rules:
      # rdmad_up is 0 in the file that "rdmactl metrics" writes when it cannot reach the daemon.
      - alert: RdmadDown
        expr: up{job="rdmad"} == 0 or rdmad_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "rdmad on {{ $labels.instance }} does not answer"

      - alert: RdmaPortDown
        expr: rdmad_port_up == 0 and rdmad_port_expected_up == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} is down or missing"

      - alert: RdmaPortFlapping
        expr: rdmad_port_flapping == 1
        labels: {severity: warning}
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} is flapping"

      - alert: RdmaLinkDegraded
        expr: rdmad_port_degraded == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }} is slower or narrower than it was"

      - alert: RdmaPortErrors
        expr: increase(rdmad_port_errors_total[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.counter }} keeps rising on port {{ $labels.port }} of {{ $labels.device }} on {{ $labels.instance }}"

      - alert: RdmaCounterSaturated
        expr: rdmad_port_saturated == 1 and rdmad_port_errors_total
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.counter }} of {{ $labels.device }} on {{ $labels.instance }} is full, and hides new errors"

      - alert: RdmaDeviceFailed
        expr: rdmad_device_usable == 0 or rdmad_device_stalled == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} cannot be opened or does not answer"

      # What has ended with a reboot is no surprise. "rdmactl daemon clear-losses" ends the alert.
      - alert: RdmaObjectsNotRestored
        expr: rdmad_objects_not_restored{state!="ended"} > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} stored objects on {{ $labels.instance }} did not come back, and are {{ $labels.state }}"

      - alert: RdmaSetFailed
        expr: rdmad_sets_failed > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} declared sets on {{ $labels.instance }} have failed"
