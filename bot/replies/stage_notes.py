"""The notes that say why a stage did not run or did not pass."""

NO_REPORT = "the job's report has no result for some of its entries"
NO_TEST_RAN = "no test ran: every test that is not waived was skipped or could not be collected"
NO_TEST_MATCHED = "no test matched the selection"
EMPTY_LIST = "its list has no entry for this stage"
FOREIGN_PLATFORM = "its platform is unknown to the base branch, so only an override can excuse it"
FAIL_FAST = "another stage failed first"
EARLIER_PHASE = "an earlier stage did not pass"
PAUSED = "its platform is paused"
VOUCHED_FOR = "only vouched for"
STOPPED = "stopped"


def list_missing(name: str, *, removed: bool) -> str:
    if removed:
        return f"the base branch still requires the list {name}, so removing it needs an override"
    return f"this commit lacks the list {name}, which the base branch requires: please rebase"


def collects_nothing(entry: str) -> str:
    return f"{entry} collects no test: all are deselected or ignored"
