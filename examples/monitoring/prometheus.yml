# Scrapes one worker on this host. List every worker, since each exports only the streams that it owns.
global:
  scrape_interval: 15s
rule_files: [alerts.yml]
scrape_configs:
  - job_name: nowstream
    static_configs:
      - targets: ["localhost:8083"]
