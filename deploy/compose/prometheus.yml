global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The rules and the dashboard select this job name.
  - job_name: bloomgate
    static_configs:
      - targets: ["bloomgate:7421"]
