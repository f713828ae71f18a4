"""Jobs that have ended by the time that the caller gets them.

The work is done within `run`, on the caller's thread, since only there can Ctrl-C stop it.
"""

import uuid
from typing import Any

from qiskit.primitives import BasePrimitiveJob, PrimitiveResult
from qiskit.providers import BackendV2, JobError, JobStatus, JobV1
from qiskit.result import Result


class FinishedPrimitiveJob(BasePrimitiveJob):
    """The job of an estimator or a sampler."""

    def __init__(self, pub_results: list[Any]) -> None:
        super().__init__(str(uuid.uuid4()))
        self._result = PrimitiveResult(pub_results, metadata={"version": 2})

    def result(self) -> PrimitiveResult:
        """One result for each pub."""
        return self._result

    def status(self) -> JobStatus:
        """Always `DONE`."""
        return JobStatus.DONE

    def done(self) -> bool:
        """Always true."""
        return True

    def in_final_state(self) -> bool:
        """Always true."""
        return True

    def running(self) -> bool:
        """Always false."""
        return False

    def cancelled(self) -> bool:
        """Always false."""
        return False

    def cancel(self) -> bool:
        """Returns false, since there is nothing left to stop."""
        return False


class FinishedBackendJob(JobV1):
    """The job of a backend."""

    _async = False

    def __init__(self, backend: BackendV2, experiments: list[Any]) -> None:
        super().__init__(backend, str(uuid.uuid4()))
        self._result = Result(
            backend_name=backend.name,
            backend_version=backend.backend_version,
            job_id=self.job_id(),
            success=True,
            status="COMPLETED",
            results=experiments,
        )

    def result(self, timeout: float | None = None) -> Result:
        """The counts of each circuit. They are there already, so any `timeout` is met."""
        return self._result

    def status(self) -> JobStatus:
        """Always `DONE`."""
        return JobStatus.DONE

    def submit(self) -> None:
        """Refuses, since the job has run."""
        raise JobError("this job has run already; call the backend's run to repeat it")
