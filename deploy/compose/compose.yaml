# bloomgate with its alert rules and dashboard; docs/install.md says how to start it.
name: bloomgate

x-service: &service
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  bloomgate:
    <<: *service
    build: ../..
    # Never a stranger's image of the same name.
    pull_policy: build
    environment:
      # Metrics without a token. The port is not published, so it stays on this file's network.
      BLOOMGATE_OPS_LISTEN: 0.0.0.0:7421
    ports: ["127.0.0.1:7420:7420"]
    volumes:
      - bloomgate:/var/lib/bloomgate

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../prometheus/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus

  alertmanager:
    <<: *service
    image: prom/alertmanager:v0.28.1
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address=
    ports: ["127.0.0.1:9093:9093"]
    volumes:
      - ./alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *service
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose one and put it in deploy/compose/.env}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/bloomgate.json
    ports: ["127.0.0.1:3000:3000"]
    tmpfs: [/tmp]
    volumes:
      - ./grafana-datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./grafana-dashboards.yml:/etc/grafana/provisioning/dashboards/bloomgate.yml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboards/bloomgate.json:ro
      - grafana:/var/lib/grafana

volumes:
  bloomgate:
  prometheus:
  alertmanager:
  grafana:
