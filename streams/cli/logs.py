"""Log lines on standard error, as text or as JSON."""

import json
import logging
from pathlib import Path

from schemas.config import Config
from schemas.config.operations import WorkerConfig
from schemas.times import format_time
from streams.settings import load_config


class _JsonFormatter(logging.Formatter):
    """Writes each log record as one line of JSON."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(record.created),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure(config_file: Path | None) -> Config:
    """Reads the configuration, and starts logging as it says."""
    config = load_config(config_file)
    start_logging(config.worker)
    return config


def start_logging(config: WorkerConfig) -> None:
    handler = logging.StreamHandler()
    text = logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")
    handler.setFormatter(_JsonFormatter() if config.log_format == "json" else text)
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    for package in ("infra", "policy", "streams"):
        logging.getLogger(package).setLevel(logging.INFO)
    # These narrate every rebalance and every reconnection. What stops an agent is logged by us.
    for package in ("aiokafka", "faust", "mode", "infra.kafka.faust_adapter"):
        logging.getLogger(package).setLevel(logging.CRITICAL)
