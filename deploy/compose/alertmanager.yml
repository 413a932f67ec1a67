route:
  receiver: operators
  group_by: [alertname, instance]

receivers:
  # Alerts show on Alertmanager's page, and go nowhere else until this names a way to send them.
  - name: operators
    # webhook_configs:
    #   - url: https://alerts.example.com/bloomgate
