# For the compose profile `monitoring`. Elsewhere, keep the two job names: the alerts go by them.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: slateloop-worker
    authorization:
      credentials_file: /run/secrets/token
    # One address for each replica of the service.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464

  - job_name: slateloop-serve
    authorization:
      credentials_file: /run/secrets/token
    static_configs:
      - targets: ["serve:8080"]
