"""Alembic migrations. One chain serves all three parts: each revision is told which it is upgrading."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection

from pyspider_like.storage.tables import Part


def alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade(connection: Connection, part: Part) -> None:
    config = alembic_config()
    config.attributes.update(connection=connection, part=part)
    command.upgrade(config, "head")
