"""The base of the classes that `--result-cls` names."""

from typing import Any


class ResultWorker:
    """Override `on_result`. A result is stored in resultdb only if this class's own `on_result` is called."""

    def __init__(self, resultdb: Any = None, inqueue: Any = None) -> None:
        self.resultdb = resultdb
        self.inqueue = inqueue

    def on_result(self, task: dict[str, Any], result: Any) -> None:
        if result:
            self.resultdb.save(project=task["project"], taskid=task["taskid"], url=task["url"], result=result)
