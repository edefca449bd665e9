"""The scheduled flow. It does whatever the warehouse lacks, so the next makes up a missed run."""

import re
import sys
from collections.abc import Callable
from functools import partial

from prefect.states import State

from senesce.flows import pipeline
from senesce.flows.announce import emit, leave_table
from senesce.flows.progress import say
from senesce.flows.tasks import FAULTS, guarded_flow, recorded, run_step
from senesce.schemas.errors import InputError, UnexpectedError
from senesce.schemas.settings import Settings, load_settings
from senesce.steps import verdicts
from senesce.steps.arrivals import WITHDRAWALS, Arrival, inbox_folder
from senesce.steps.due import is_training_due
from senesce.steps.guard import guarded
from senesce.steps.inbox import Inbox, only_run
from senesce.warehouse.registry import Version
from senesce.warehouse.store import Warehouse


@guarded_flow
def update(settings: Settings | None = None) -> list[str]:
    """Honours the inbox's withdrawal lists, loads its other files, trains, scores and gates."""
    try:
        settings = settings or load_settings()
        warehouse = Warehouse.create(settings.warehouse, settings.group)
        with only_run(warehouse) as is_alone, recorded(warehouse, only_news=True) as events:
            if is_alone:
                _Update(warehouse, settings, events).run()
    except FAULTS as error:
        say(f"Error: {error}")
        raise
    return events


@update.on_crashed
def _tell_of_crash(flow: object, flow_run: object, state: State) -> None:
    """A run that the system killed, as for want of memory, cannot say so itself."""
    print(f"A run ended early; the next will go on from there. {state.message}", file=sys.stderr)


class _Update:
    """One run. A fault in one part fails it at the end, and does not keep back the others."""

    def __init__(self, warehouse: Warehouse, settings: Settings, events: list[str]) -> None:
        self._warehouse, self._settings, self._events = warehouse, settings, events
        self._inbox = Inbox(warehouse, settings)
        self._faults: list[Exception] = []

    def run(self) -> None:
        self._attempt(self._empty_inbox)
        with self._warehouse.snapshot() as snapshot:
            has_data = bool(snapshot.files("participants"))
        if has_data:
            self._attempt(self._apply_settings)
            self._attempt(self._train)
            self._attempt(partial(pipeline.score_if_due, self._settings))
            self._attempt(self._gate_all)
        if self._faults:
            first, *others = self._faults
            raise UnexpectedError("\n".join(map(str, self._faults))) if others else first

    def _attempt(self, part: Callable[[], object]) -> None:
        try:
            guarded(part)
        except FAULTS as error:
            self._faults.append(error)

    def _empty_inbox(self) -> None:
        if not (folder := inbox_folder(self._settings)).is_dir():
            raise InputError(f"There is no inbox at {folder}. Make it, or set schedule.inbox.")
        for arrival in self._inbox.arrivals():
            if arrival.is_withdrawal:
                self._withdraw(arrival)  # a fault here does keep back the loads
            else:
                self._attempt(partial(self._load, arrival))

    def _withdraw(self, arrival: Arrival) -> None:
        from senesce.steps.withdraw import withdraw

        def honour() -> list[str]:
            self._inbox.require_withdrawal_list(arrival)
            return withdraw(self._warehouse, arrival.path)

        files = [arrival.name]
        try:
            say(*run_step("withdraw", honour))
        except InputError as error:
            emit("refused", "file", arrival.name, self._warehouse, files=files, reason=str(error))
            self._refuse(arrival, error)
            return
        self._inbox.remember(arrival)
        self._events.append(f"withdrawal list {arrival.name}")
        emit("withdrawn", "file", arrival.name, self._warehouse, files=files)

    def _load(self, arrival: Arrival) -> None:
        if self._inbox.is_repeat(arrival):
            return
        try:
            pipeline.ingest(self._settings, [arrival.path])
        except (InputError, UnexpectedError) as error:
            self._refuse(arrival, error)
            if re.search(r"withdr|^w\d+_", arrival.name.lower()):
                say(f"If {arrival.name} is a withdrawal list, move it into {WITHDRAWALS}/.")
        else:
            self._inbox.remember(arrival)

    def _refuse(self, arrival: Arrival, error: Exception) -> None:
        say(str(error))
        self._inbox.remember(arrival, str(error))
        self._events.append(f"refused {arrival.name}")

    def _apply_settings(self) -> None:
        if self._inbox.has_new_settings():
            try:
                pipeline.ingest(self._settings)
            except InputError as error:
                say(str(error))
                self._events.append("refused the new ingest settings")
            self._inbox.remember_settings()

    def _train(self) -> None:
        if is_training_due(self._settings, []):
            pipeline.train(self._settings)

    def _gate_all(self) -> None:
        with self._warehouse.snapshot() as snapshot:
            due = [
                version
                for version in verdicts.waiting_candidates(snapshot, self._settings)
                if not verdicts.known_verdict(snapshot, version, self._settings)
            ]
        for version in due:
            self._attempt(partial(self._gate, version))

    def _gate(self, version: Version) -> None:
        step = partial(verdicts.give_verdict, self._warehouse, version, self._settings)
        verdict = run_step(f"gate {version.clock}", step)
        outcome = f"{version} {verdict}"
        say(f"{outcome}.", *(f"  {gate['name']}: {gate['detail']}" for gate in verdict.failed))
        self._events.append(outcome)
        leave_table(f"gates-{version.clock}", outcome, verdict.gates)
        about = "clock", version.clock, self._warehouse
        emit("gated", *about, version=version.number, passed=not verdict.failed)
        if verdict.is_promoted:
            emit("promoted", *about, version=version.number)
