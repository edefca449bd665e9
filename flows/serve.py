"""Serves the deployments, on the configured Prefect server or else on one of our own."""

import asyncio
import os
import signal
import socket
import sys
from contextlib import ExitStack
from uuid import UUID

from prefect import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType

from senesce.flows import pipeline, server
from senesce.flows.update import update
from senesce.models.clocks.registry import clocks_named
from senesce.schemas.errors import InputError
from senesce.schemas.settings import ScheduleSettings, Settings
from senesce.steps.arrivals import WITHDRAWALS, inbox_folder
from senesce.warehouse.catalog import digest
from senesce.warehouse.store import Warehouse

ON_REQUEST = (
    pipeline.pipeline,
    pipeline.ingest,
    pipeline.validate,
    pipeline.materialize,
    pipeline.train,
    pipeline.score,
)
# A run that falls due while another is at work is dropped, so that none pile up.
_ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)


def serve(settings: Settings) -> None:
    """Returns on Ctrl-C or SIGTERM. Each run is a new process, and reads the settings afresh."""
    schedule, inbox = _schedule(settings.schedule), inbox_folder(settings)
    clocks_named(settings.clocks)
    with ExitStack() as stack:
        if server.has_configured_server():
            where = f"Using the Prefect server at {server.shown_url()}."
        else:
            stack.enter_context(server.lasting_server(settings.schedule.port))
            address = f"http://{server.LOOPBACK}:{settings.schedule.port}"
            where = f"Prefect is at {address}; its password is in {server.password_file()}."
        root = Warehouse.create(settings.warehouse, settings.group).root
        inbox.mkdir(mode=0o700, parents=True, exist_ok=True)
        (inbox / WITHDRAWALS).mkdir(exist_ok=True)
        os.environ["SENESCE_WAREHOUSE"] = str(root)
        # Several warehouses may share a server.
        name = f"warehouse-{digest(socket.gethostname(), root)[:8]}"
        greeting = (
            f"{where}\nWatching {inbox} now and at '{schedule.cron}' ({schedule.timezone}), as the "
            f"deployment {update.name}/{name}. Ctrl-C stops."
        )
        asyncio.run(_serve(name, schedule, f"Keeps {root} up to date", greeting))
    print("Stopped.", file=sys.stderr)


def _schedule(settings: ScheduleSettings) -> CronSchedule:
    try:
        CronSchedule(cron="0 0 * * *", timezone=settings.timezone)
    except ValueError:
        raise InputError(
            f"Setting schedule.timezone: there is no {settings.timezone!r}. Name one as "
            "Europe/London or UTC."
        ) from None
    try:
        return CronSchedule(cron=settings.cron, timezone=settings.timezone)
    except ValueError:
        raise InputError(
            f"Setting schedule.cron: {settings.cron!r} is not a cron schedule. Give minute, hour, "
            "day, month and weekday, as in '0 2 * * *' for 02:00 each day."
        ) from None


async def _serve(name: str, schedule: CronSchedule, description: str, greeting: str) -> None:
    runner = Runner(name, limit=None)
    by_module = EntrypointType.MODULE_PATH
    for flow in ON_REQUEST:
        await runner.aadd_deployment(await flow.ato_deployment(name, entrypoint_type=by_module))
    scheduled = await update.ato_deployment(
        name,
        schedules=[schedule],
        concurrency_limit=_ONE_AT_A_TIME,
        description=description,
        entrypoint_type=by_module,
    )
    await _run_now(await runner.aadd_deployment(scheduled))
    signal.signal(signal.SIGINT, runner.handle_sigterm)
    print(greeting, file=sys.stderr, flush=True)
    await runner.start()


async def _run_now(deployment: UUID) -> None:
    """First frees the slot that a killed server left taken; the flow has a lock of its own."""
    async with get_client() as client:
        free = GlobalConcurrencyLimitUpdate(active_slots=0)
        await client.update_global_concurrency_limit(f"deployment:{deployment}", free)
        await client.create_flow_run_from_deployment(deployment)
