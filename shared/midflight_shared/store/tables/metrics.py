"""The cluster's running totals."""

from sqlalchemy import Double
from sqlmodel import Field, SQLModel

from midflight_shared.store.tables.columns import table_of


class MetricRow(SQLModel, table=True):
    """A running total, to which every process adds."""

    __tablename__ = "metrics"

    name: str = Field(primary_key=True)
    labels: str = Field(primary_key=True)  # a JSON object with sorted keys
    part: str = Field(primary_key=True)  # `SUM`, or the upper bound of one bucket
    value: float = Field(sa_type=Double)


METRICS = table_of(MetricRow)
