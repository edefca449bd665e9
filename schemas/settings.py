"""Every setting, from options, then `SENESCE_*` variables, then `senesce.toml`."""

from datetime import date
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_settings import (
    BaseSettings,
    InitSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from senesce.schemas.errors import InputError
from senesce.schemas.location import settings_in_file, warehouse_path
from senesce.schemas.privacy import SMALLEST_GROUP

OutlierPolicy = Literal["keep", "clip", "exclude"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class IngestSettings(Section):
    censor_date: date | dict[str, date] | None = None
    mapping: Path | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    max_impossible_share: float = Field(default=0.5, ge=0, le=1)
    trusted_units: tuple[str, ...] = ()
    # Twice what the gates need, since they count only the people who have every marker.
    min_split_deaths: int = Field(default=100, ge=1)
    unhealthy_illness_codes: tuple[int, ...] = ()
    unhealthy_cancer_codes: tuple[int, ...] = ()


class FeatureSetSettings(Section):
    max_missing_share: float = Field(default=0.2, ge=0, lt=1)
    outlier_iqrs: float = Field(default=4.0, gt=0)
    outliers: OutlierPolicy | None = None
    censor_date: date | None = None
    ids: Path | None = None


class FeatureSettings(Section):
    blood: FeatureSetSettings = FeatureSetSettings()
    nmr: FeatureSetSettings = FeatureSetSettings()
    both: FeatureSetSettings = FeatureSetSettings()


class EncSettings(Section):
    n_subsamples: int = Field(default=100, ge=1)
    threshold: float = Field(default=0.8, ge=0, lt=1)


class ForestSettings(Section):
    """With none of these given, all three are tuned; with any, the rest are the paper's."""

    n_estimators: int | None = Field(default=None, ge=10)
    max_features: int | None = Field(default=None, ge=1)
    min_samples_leaf: int | None = Field(default=None, ge=SMALLEST_GROUP)


class MileAgeSettings(Section):
    outer_folds: int = Field(default=10, ge=2, le=100)
    inner_folds: int = Field(default=5, ge=2, le=100)
    budget: int | None = Field(default=None, ge=1)
    fixed: dict[str, dict[str, int | float]] = {}


class GateSettings(Section):
    c_margin: float = Field(default=0.005, ge=0)
    mae_margin: float = Field(default=0.1, ge=0)
    min_deaths: int = Field(default=50, ge=1)


class ScheduleSettings(Section):
    cron: str = "*/15 * * * *"
    timezone: str = "UTC"
    inbox: Path = Path("senesce-inbox")
    settle_seconds: float = Field(default=60, ge=0)
    promote: bool = False
    port: int = Field(default=4200, ge=1, le=65535)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="SENESCE_", env_nested_delimiter="__", extra="forbid", frozen=True
    )

    warehouse: Path = Field(default_factory=warehouse_path)
    group: str | None = None
    clocks: tuple[str, ...] = ()
    seed: int = Field(default=0, ge=0, lt=2**31)
    threads: int | None = Field(default=None, ge=1)
    dask_address: str | None = None
    ingest: IngestSettings = IngestSettings()
    features: FeatureSettings = FeatureSettings()
    enc: EncSettings = EncSettings()
    rsf: ForestSettings = ForestSettings()
    mileage: MileAgeSettings = MileAgeSettings()
    gates: GateSettings = GateSettings()
    schedule: ScheduleSettings = ScheduleSettings()

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return init_settings, env_settings, InitSettingsSource(settings_cls, settings_in_file())


def load_settings(warehouse: Path | str | None = None, **options: Any) -> Settings:
    """`options` outrank the environment and the file, key by key within a section."""
    try:
        return Settings(warehouse=warehouse_path(warehouse), **options)
    except SettingsError as error:
        raise InputError(f"A SENESCE_ variable is not valid JSON: {error}") from None
    except ValidationError as error:
        fault = error.errors()[0]
        name = ".".join(map(str, fault["loc"]))
        cause = "no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        raise InputError(f"Setting {name}: {cause}. docs/settings.md lists them all.") from None
