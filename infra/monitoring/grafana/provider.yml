apiVersion: 1
providers:
  - name: slateloop
    type: file
    options:
      path: /etc/grafana/dashboards
